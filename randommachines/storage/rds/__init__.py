"""Files that R's `saveRDS` wrote. They are only parsed: nothing in them is ever run."""
