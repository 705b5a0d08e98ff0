# RcppML's side of a race. It reads and writes the same lines as racer.py.
library(RcppML)
setRcppMLthreads(as.integer(Sys.getenv("OMP_NUM_THREADS")))
invisible(nmf(matrix(runif(120000), 300), 8, verbose = FALSE))

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  fields <- strsplit(line, "\t")[[1]]
  shape <- as.integer(fields[2:3])
  values <- readBin(fields[1], "double", prod(shape), size = 4)
  M <- matrix(values, shape[1], shape[2], byrow = fields[4] == "C")
  began <- Sys.time()
  model <- nmf(M, as.integer(fields[5]), verbose = FALSE, seed = 1)
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  error <- norm(M - model$w %*% (model$d * model$h), "F") / norm(M, "F")
  cat(format(seconds, digits = 10), format(error, digits = 10), "\n")
  flush(stdout())
}
