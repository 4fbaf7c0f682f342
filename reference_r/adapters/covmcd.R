# robustbase::covMcd, and the MM-estimate that starts from it. An answer's coef is the location.
# d$subset marks the rows of our MCD subset, and is read only to judge our answer or to start from it.

fit_covmcd <- function(d, o) {
  x <- d$X
  fit <- recorded("robustbase::covMcd", quote(x), alpha = o$alpha)
  # Far rows and large offsets make covMcd see a hyperplane.
  if (!is.null(fit$singularity)) stop("covMcd found a hyperplane")
  best <- if (is.null(fit$best)) order(abs(x - fit$raw.center))[1:fit$quan] else fit$best
  if (!is.null(o$factors)) fit <- modifyList(fit, reweighted_mcd(x, best, o$factors))
  c(from_mcd(x, best, fit, o), list(call = attr(fit, "text")))
}

# covMcd takes no start, so concentration steps (Rousseeuw and Van Driessen 1999) are taken here.
restart_covmcd <- function(d, o, ours) {
  x <- d$X
  best <- which(d$subset == 1)
  for (iteration in 1:20) {
    rows <- x[best, , drop = FALSE]
    best <- order(squared_distances(x, colMeans(rows), cov(rows)))[seq_along(best)]
  }
  factors <- o$factors
  if (is.null(factors)) {
    # They depend only on the sizes, so they are read off a fit of invented data.
    invented <- matrix(rnorm(length(x)), nrow(x))
    invented[1, ] <- 1e3
    invented <- suppressWarnings(robustbase::covMcd(invented, alpha = o$alpha, nsamp = 10))
    factors <- c(invented$raw.cnp2[2], invented$cnp2[2])
  }
  c(from_mcd(x, best, reweighted_mcd(x, best, factors), o),
    list(call = "cov and mahalanobis on the h nearest rows, iterated"))
}

objective_covmcd <- function(d, o, answer) {
  best <- if (is.null(answer$best)) d$subset == 1 else answer$best
  c(determinant(cov(d$X[best, , drop = FALSE]))$modulus)
}

squared_distances <- function(x, center, cov) colSums(forwardsolve(t(chol(cov)), t(x) - center)^2)

mcd_consistency <- function(p, share) if (share >= 1) 1 else share / pchisq(qchisq(share, p), p + 2)

# What covMcd derives from a subset.
reweighted_mcd <- function(x, best, factors) {
  p <- ncol(x)
  h <- length(best)
  rows <- x[best, , drop = FALSE]
  raw <- cov(rows) * mcd_consistency(p, h / nrow(x)) * factors[1] * (1 - (p == 1) / h)
  kept <- x[squared_distances(x, colMeans(rows), raw) < qchisq(0.975, p), , drop = FALSE]
  factor <- if (nrow(kept) == nrow(x)) 1 else mcd_consistency(p, 0.975) * factors[2]
  list(raw.center = colMeans(rows), raw.cov = raw, center = colMeans(kept), cov = cov(kept) * factor)
}

from_mcd <- function(x, best, mcd, o) {
  kept <- squared_distances(x, mcd$raw.center, mcd$raw.cov) < raw_mcd_cutoff(nrow(x), ncol(x), length(best), o$alpha)
  fit <- mcd[c("center", "cov")]
  if (!is.null(o$efficiency)) fit <- mm_scatter(x, fit, !kept, 1 - o$alpha, o$efficiency)
  squared <- squared_distances(x, fit$center, fit$cov)
  list(coef = unname(fit$center), sd = unname(sqrt(diag(fit$cov))), scatter = unname(fit$cov),
       initial_coef = unname(mcd$raw.center), s = fit$s, distances = sqrt(squared),
       row_p = if (o$small_sample) cerioli_p(x, kept)
               else pchisq(squared, ncol(x), lower.tail = FALSE),
       best = best, spread = 1, converged = !isFALSE(fit$converged))
}

# Bisquare S- and then MM-estimates, by reweighting.
mm_scatter <- function(x, start, outlying, breakdown, efficiency) {
  p <- ncol(x)
  chi <- function(u, c) robustbase::Mchi(u, c, "bisquare")
  weight <- function(u, c) robustbase::Mwgt(u, c, "bisquare")
  within <- function(f, c) integrate(function(u) f(u) * 2 * u * dchisq(u^2, p), 0, min(c, sqrt(p) + 12),
                                     rel.tol = 1e-13)$value
  root <- function(f, from) exp(uniroot(function(l) f(exp(l)), log(from) + 0:1, extendInt = "upX", tol = 1e-15)$root)
  c0 <- root(function(c) breakdown - 1 + within(function(u) 1 - chi(u, c), c), sqrt(p))
  shape <- function(c) within(function(u) weight(u, c) * u^4, c)^2 /
    within(function(u) weight(u, c)^2 * u^4, c) / (p * (p + 2))
  c1 <- if (shape(c0) >= efficiency) c0 else root(function(c) shape(c) - efficiency, c0)
  size <- function(cov) exp(c(determinant(cov)$modulus) / p)
  sizes <- function(fit) sqrt(squared_distances(x, fit$center, fit$cov))
  iterate <- function(fit, c, rescale) {
    for (iteration in 1:20000) {
      u <- sizes(fit)
      s <- if (rescale) root(function(s) breakdown - mean(chi(u / s, c)), 1) else 1
      step <- cov.wt(x, weight(u / s, c))
      step$cov <- step$cov * s^2 * size(fit$cov) / size(step$cov)
      fit <- list(center = step$center, cov = step$cov, converged = max(abs(sizes(step) - u) / (u + 1)) < 1e-12)
      if (fit$converged) break
    }
    fit
  }
  initial <- iterate(start, c0, TRUE)
  takes_in <- function(fit)
    sum(outlying) >= max(0.15 * nrow(x), 15) && nrow(x) >= 8 * p && mean(sizes(fit)[outlying]^2 < qchisq(0.975, p)) > 0.75
  fit <- if (takes_in(initial)) iterate(start, c1, FALSE)
  if (is.null(fit) || takes_in(fit)) fit <- iterate(initial, c1, FALSE)
  c(fit, list(s = sqrt(size(fit$cov))))
}

# Hardin and Rocke's (2005) cut-off for the raw squared distances, as the manual extends it.
raw_mcd_cutoff <- function(n, p, h, alpha) {
  a <- h / n
  t <- qchisq(a, p)
  P2 <- pchisq(t, p + 2)
  P4 <- pchisq(t, p + 4)
  b1 <- P4 / P2
  b2 <- 1 / 2 - (P4 + t * (a - P2) / p) / (2 * P2)
  b3 <- b1 - p * b2
  v <- a * b1^2 * ((1 - a) * (a / P2 * t / p - 1)^2 - 1) + P4 * (a / P2)^2 * (3 * b3^2 + (p + 2) * b2 * (b1 + b3))
  fading <- 2 * (1 - alpha)
  m <- max(2 * n * (a * b1 * b3)^2 / v * exp(fading * (0.725 - 0.00663 * p - 0.078 * log(n))), p)
  p * m / (m - p + 1) * qf(0.975, p, m - p + 1) * max(1, 150 * fading^2 * (p - 4) / (n * (h - p)))
}

# Cerioli's (2010) test of each row.
cerioli_p <- function(x, kept) {
  p <- ncol(x)
  rows <- x[kept, , drop = FALSE]
  k <- nrow(rows)
  squared <- squared_distances(x, colMeans(rows), cov(rows) * mcd_consistency(p, 0.975))
  ifelse(kept, pbeta(squared * k / (k - 1)^2, p / 2, (k - p - 1) / 2, lower.tail = FALSE),
         pf(squared * k * (k - p) / ((k^2 - 1) * p), p, k - p, lower.tail = FALSE))
}

# Run `fit` on columns less their medians and over their spreads, and convert its answer back.
standardised_columns <- function(fit, d, o, ours = NULL) {
  centre <- apply(d$X, 2, median)
  d$X <- sweep(d$X, 2, centre)
  unit <- apply(abs(d$X), 2, function(gaps) median(gaps[gaps > 0]))
  d$X <- sweep(d$X, 2, unit, "/")
  answer <- if (is.null(ours)) fit(d, o) else fit(d, o, ours)
  modifyList(answer, list(coef = centre + unit * answer$coef, initial_coef = centre + unit * answer$initial_coef,
                          sd = unit * answer$sd, scatter = outer(unit, unit) * answer$scatter,
                          s = if (!is.null(answer[["s"]])) answer[["s"]] * exp(mean(log(unit)))))
}
