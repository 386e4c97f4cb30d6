# Prints the seconds that logspline takes from the f64 values on standard input
# to a density and a cdf at 300 points.
values <- readBin(file("stdin", "rb"), "double", 1e8)
points <- seq(min(values), max(values), length.out = 300)
cat(min(replicate(as.integer(Sys.getenv("REPEATS")), {
  start <- Sys.time()
  capture.output(fit <- suppressWarnings(logspline::logspline(values)))
  logspline::dlogspline(points, fit)
  logspline::plogspline(points, fit)
  as.numeric(Sys.time() - start, units = "secs")
})))
