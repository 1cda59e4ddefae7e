# Makes a random table with common operations, saves it, and reports what R reads back.
function(seed, path) {
  set.seed(seed)
  choose_one <- function(...) { choices <- list(...); choices[[sample(length(choices), 1)]] }
  n <- choose_one(1, 2, 3, 7, 12, 30)
  draw_rows <- function(values) values[sample(length(values), n, replace = TRUE)]
  add_missing <- function(x) { if (runif(1) < 0.6) x[runif(n) < 0.25] <- NA; x }
  old_options <- options(scipen = choose_one(0, 0, 0, 999, 4, -3),
                         OutDec = choose_one(".", ".", ".", ","))
  on.exit(options(old_options))

  make_doubles <- function() add_missing(choose_one(
    rnorm(n), round(rnorm(n), 2), rnorm(n) * 10^draw_rows(-20:22),
    draw_rows(1:99) * 10^draw_rows(-7:17),
    draw_rows(c(0.1 + 0.2, 1 / 3, 1e5, 1e-4, 1e15, 2^53, -0, Inf, -Inf, NaN, 1e-300, 123456.7))))
  make_integers <- function() add_missing(choose_one(
    draw_rows(-5:5), draw_rows(c(100000L, 2000000L, -1e9L, 2147483647L))))
  make_strings <- function() add_missing(draw_rows(c(
    "a", "", "NA", "None", "two words", "why?", "back\\?slash\\", "line\nbreak", "\"'\t",
    "\u00e9", "\u4e2d", iconv("\u00fc", "UTF-8", "latin1"))))
  from <- sample(c(-3, 1, 2024, 99998), 1)
  make_sequence <- function() choose_one(
    from:(from + n - 1), from:(from - n + 1), seq_len(n), rev(seq_len(n)),
    seq(from, length.out = n), 3e9:(3e9 - n + 1), as.numeric(n:1))
  choose_zone <- function() choose_one(
    "", "", "UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata",
    "GMT+1", "UTC+3", "UTC-5:30", "JST-9", "<-03>3", "EST5EDT", "Etc/GMT-2")
  # The second choice spans the end of daylight saving time in Europe.
  make_timestamps <- function() .POSIXct(add_missing(choose_one(
    round(runif(n, 4e8, 2e9)), 1729987200 + draw_rows(-4:8) * 900)), choose_zone())
  make_dates <- function() as.Date("2024-02-29") + add_missing(draw_rows(-50000:9000))
  # ALTREP wrappers record that a vector is sorted, or let a long one share its data.
  wrap_altrep <- function(x) .Internal(wrap_meta(x, 0L, 0L))
  common_generators <- list(
    make_doubles, make_integers, make_strings, make_sequence, make_timestamps, make_dates,
    function() add_missing(draw_rows(c(TRUE, FALSE))),
    function() as.character(make_doubles()),
    function() as.character(make_integers()),
    function() as.character(make_sequence()),
    function() factor(choose_one(make_integers(), make_sequence(), round(make_doubles(), 1),
                                 make_strings())),
    function() as.factor(choose_one(make_integers(), make_sequence())),
    function() structure(draw_rows(1:3), levels = as.character(c(1e5L, 7L, -2L)), class = "factor"),
    function() cut(add_missing(rnorm(n)), c(-Inf, -1, 0.5, Inf), ordered_result = runif(1) < 0.5),
    function() sort(choose_one(rnorm(n), draw_rows(1:9), draw_rows(letters), make_sequence()),
                    decreasing = runif(1) < 0.5),
    function() rev(make_sequence()),
    function() seq(as.Date("2020-01-31"), by = choose_one("day", "-1 week"), length.out = n),
    function() as.difftime(add_missing(draw_rows(-90:90)),
                           units = choose_one("secs", "mins", "hours", "weeks")),
    function() make_dates() - as.Date("2000-01-01"),
    function() wrap_altrep(choose_one(make_doubles(), make_integers(), make_strings(),
                                      draw_rows(c(TRUE, NA)), make_sequence(),
                                      as.character(make_doubles()), draw_rows(c(1i, 2.5)))),
    function() data.table::as.IDate(make_dates()),
    function() bit64::as.integer64(add_missing(draw_rows(c("9007199254740993", "-4", "0")))),
    function() hms::hms(add_missing(draw_rows(0:86399))),
    function() haven::labelled(add_missing(draw_rows(c(1, 2, 9))), c(yes = 1, no = 2)),
    function() haven::labelled_spss(add_missing(draw_rows(c(1, 2, 98, 99, -1))), c(refused = 99),
                                    na_values = choose_one(99, c(98, 99), NULL),
                                    na_range = choose_one(NULL, c(-Inf, -1), c(90, 98))))
  # Those that merge() and rbind() would lose or reject are added last.
  rare_generators <- list(
    function() as.POSIXlt(make_timestamps()),
    function() strptime(add_missing(draw_rows(c("2024-07-01 12:30", "1999-12-31 23:59", "never"))),
                        "%Y-%m-%d %H:%M", tz = choose_zone()),
    function() as.raw(draw_rows(0:255)),
    function() wrap_altrep(as.raw(draw_rows(0:255))),
    function() lubridate::hm(draw_rows(c("1:30", "26:05", NA)), quiet = TRUE),
    function() lubridate::dminutes(add_missing(draw_rows(1:999))),
    function() scale(rnorm(n), scale = FALSE),
    function() matrix(c(make_sequence(), make_sequence()), n,
                      dimnames = list(NULL, choose_one(c("u", "v"), 2:1))),
    function() lapply(draw_rows(1:6), function(k) choose_one(k:1, as.character(k:1 / 4), NULL)),
    function() wrap_altrep(as.list(make_sequence())))
  make_columns <- function(generators, count, prefix) {
    columns <- lapply(sample(generators, count, replace = TRUE), function(make) make())
    setNames(columns, sprintf("%s%d", prefix, seq_len(count)))
  }

  table <- choose_one(data.frame, tibble::tibble)(key = seq_len(n))
  columns <- make_columns(common_generators, sample(3:8, 1), "x")
  for (name in names(columns)) table[[name]] <- columns[[name]]
  table <- choose_one(
    identity, identity, identity,
    function(d) d[n:1, ],
    function(d) d[draw_rows(seq_len(n)), ],
    function(d) d[d$key > 1, ],
    function(d) transform(d, text = as.character(key * 1e5), down = rev(key)),
    function(d) merge(d, data.frame(key = (n + 1):2, code = as.character(n:1 * 50000L)),
                      all = TRUE),
    function(d) rbind(d, d),
    function(d) `row.names<-`(as.data.frame(d),
                              choose_one(2024:(2025 - n), as.character(n:1 * 1e5))),
    function(d) structure(as.data.frame(d), row.names = (n + 5):6))(table)
  n <- nrow(table)
  columns <- if (n) make_columns(rare_generators, sample(0:2, 1), "z")
  for (name in names(columns)) table[[name]] <- columns[[name]]
  choose_one(
    function() saveRDS(table, path),
    function() saveRDS(table, path),
    function() saveRDS(table, path, compress = choose_one("xz", "bzip2", FALSE)),
    function() saveRDS(table, path, version = 2),
    function() saveRDS(table, path, ascii = TRUE),
    # What saveRDS(ascii = NA) writes, in the releases of R that do not reject it.
    function() writeBin(serialize(table, NULL, ascii = NA), path),
    function() writeBin(serialize(table, NULL, xdr = FALSE), path))()
  options(old_options)

  format_double <- function(x) sprintf("%.17g", as.numeric(x) + 0)
  format_values <- function(x) {
    text <- if (inherits(x, "POSIXt")) {
      paste("time", format_double(as.POSIXct(x)), format(x, "%Y-%m-%d %H:%M:%S"))
    } else if (inherits(x, "Date")) paste("date", format(x, "%Y-%m-%d"))
    else if (inherits(x, "difftime")) paste("duration",
                                            format_double(as.numeric(x, units = "secs")))
    else if (isS4(x)) paste("duration", format_double(x))
    else if (is.list(x)) vapply(x, function(element) paste(format_values(element), collapse = "|"),
                                "")
    else if (is.factor(x)) paste("level", as.integer(x), enc2utf8(as.character(x)))
    else if (is.character(x)) paste("text", enc2utf8(x))
    else if (is.logical(x)) paste("logical", x)
    else if (is.complex(x)) paste("complex", format_double(Re(x)), format_double(Im(x)))
    else if (inherits(x, "integer64")) paste("number", as.character(x))
    else paste("number", format_double(unclass(x)))
    if (!is.list(x) || inherits(x, "POSIXlt")) text[is.na(x)] <- "NA"
    unname(text[seq_along(x)])
  }
  restored <- readRDS(path)
  columns <- list()
  for (name in names(restored)) {
    column <- restored[[name]]
    if (NCOL(column) == 1) columns[[name]] <- column
    else for (part in colnames(column)) columns[[paste0(name, ".", part)]] <- column[, part]
  }
  list(rows = format_values(attr(restored, "row.names")), values = lapply(columns, format_values),
       levels = lapply(Filter(is.factor, columns),
                       function(x) c(is.ordered(x), enc2utf8(levels(x)))))
}
