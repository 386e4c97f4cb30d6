# Prints the seconds that locpoly takes on the f64 values on standard input:
# every x, then every y.
input <- file("stdin", "rb")
values <- readBin(input, "double", 1e7)
close(input)
count <- length(values) / 2
x <- values[seq_len(count)]
y <- values[count + seq_len(count)]
seconds <- replicate(as.integer(Sys.getenv("REPEATS")), {
  start <- Sys.time()
  KernSmooth::locpoly(x, y, bandwidth = 0.02, gridsize = 401)
  as.numeric(Sys.time() - start, units = "secs")
})
cat(min(seconds))
