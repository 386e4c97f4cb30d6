# Prints the seconds that bkde takes from the f64 values on standard input to
# a density.
values <- readBin(file("stdin", "rb"), "double", 1e8)
cat(min(replicate(as.integer(Sys.getenv("REPEATS")), {
  start <- Sys.time()
  KernSmooth::bkde(values, bandwidth = 0.05, gridsize = 1024)
  as.numeric(Sys.time() - start, units = "secs")
})))
