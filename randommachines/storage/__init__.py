"""Model files, and the reader of R's RDS files."""

from typing import Any

# A JSON object, whose values may also be arrays.
type Document = dict[str, Any]
