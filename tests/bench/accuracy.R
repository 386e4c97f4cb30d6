# Prints each density method's integrated squared error over that of R's
# Sheather-Jones kernel estimate, as a Markdown table:
#   Rscript tests/bench/accuracy.R target/release/densight
densight <- commandArgs(TRUE)[1]
point_count <- 4000

make_mixture <- function(weights, means, sds, from = -4, to = 4) {
  weights <- weights / sum(weights)
  list(
    draw = function(n) {
      component <- sample(length(weights), n, TRUE, weights)
      rnorm(n, means[component], sds[component])
    },
    pdf = Vectorize(function(x) sum(weights * dnorm(x, means, sds))),
    from = from, to = to
  )
}

make_family <- function(name, from, to, ...) {
  list(
    draw = function(n) match.fun(paste0("r", name))(n, ...),
    pdf = function(x) match.fun(paste0("d", name))(x, ...),
    from = from, to = to
  )
}

# The normal mixtures are those of Marron and Wand.
thirds <- (2 / 3)^(0:7)
halves <- 2^-(0:5)
shapes <- list(
  "normal" = make_family("norm", -4, 4),
  "bimodal" = make_mixture(c(1, 1), c(-1, 1), c(2, 2) / 3),
  "kurtotic" = make_mixture(c(2, 1), c(0, 0), c(1, 0.1)),
  "claw" = make_mixture(c(5, rep(1, 5)), c(0, -2:2 / 2), c(1, rep(0.1, 5))),
  "strongly skewed" = make_mixture(rep(1, 8), 3 * (thirds - 1), thirds),
  "exponential" = make_family("exp", -1, 10),
  "log-normal" = make_family("lnorm", -1, 30),
  "uniform" = make_family("unif", -0.2, 1.2),
  "Student t(3)" = make_family("t", -15, 15, 3),
  "Cauchy" = make_family("cauchy", -30, 30),
  "gamma(2)" = make_family("gamma", -1, 15, 2),
  "beta(2, 2)" = make_family("beta", -0.2, 1.2, 2, 2),
  "trimodal" = make_mixture(c(9, 9, 2), c(-1.2, 1.2, 0), c(0.6, 0.6, 0.25)),
  "smooth comb" = make_mixture(
    halves, (65 - 96 * halves) / 21, 32 / 63 * halves
  )
)

make_estimator <- function(method) {
  function(values, shape) {
    grid <- sprintf("--grid=%g:%g:%d", shape$from, shape$to, point_count)
    flags <- c("density", "--json", "--method", method, grid)
    record <- system2(densight, flags,
      input = sprintf("%.17g", values), stdout = TRUE
    )[1]
    pdf <- sub("].*", "", sub('.*"pdf":\\[', "", record))
    as.numeric(strsplit(pdf, ",")[[1]])
  }
}

estimate_sheather_jones <- function(values, shape) {
  # Far outliers would put most values in a few bins of bw.SJ.
  inliers <- values[abs(values - median(values)) < 50 * IQR(values)]
  bandwidth <- bw.SJ(inliers, nb = 10000)
  density(values, bandwidth,
    from = shape$from, to = shape$to, n = point_count
  )$y
}

compute_error_ratios <- function(shape, n, repeats, methods) {
  truth <- shape$pdf(seq(shape$from, shape$to, length.out = point_count))
  methods <- c(estimate_sheather_jones, lapply(methods, make_estimator))
  totals <- rowSums(replicate(repeats, {
    values <- shape$draw(n)
    sapply(methods, function(method) sum((method(values, shape) - truth)^2))
  }))
  totals[-1] / totals[1]
}

print_row <- function(name, cells) {
  cat("|", paste(c(name, cells), collapse = " | "), "|\n")
}

set.seed(1)
methods <- c("auto", "logspline", "spline", "kde")
print_row("shape", c(
  "`auto`, 100", paste0("`", methods, "`, 1,000"), "`auto`, 100,000"
))
cat(strrep("|---", 7), "|\n", sep = "")
ratios <- sapply(names(shapes), function(name) {
  row <- c(
    compute_error_ratios(shapes[[name]], 100, 30, "auto"),
    compute_error_ratios(shapes[[name]], 1000, 30, methods),
    compute_error_ratios(shapes[[name]], 100000, 4, "auto")
  )
  print_row(name, sprintf("%.2f", row))
  row
})
# The lower bound prevents one shape from dominating the mean.
means <- exp(rowMeans(log(pmax(ratios, 0.1))))
print_row("geometric mean, each at least 0.1", sprintf("%.2f", means))
