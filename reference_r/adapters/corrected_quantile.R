# The small-sample covariance of a regression quantile with the residuals r. d$w sums to the number
# of observations.

corrected_quantile <- function(d, o, r, ours) {
  tau <- o$tau
  n <- sum(d$w)
  p <- ncol(d$X)
  scaling <- if (o$sampled) d$w else rep(1, length(r))
  size <- n^2 / sum(d$w * scaling)  # Kish's
  # The share of the observations that lie on the fit, beyond the p that any fit meets.
  tied <- max(1 - p / sum((d$w / scaling)[r == 0]), 0) * sum(d$w[r == 0]) / n
  leverage <- hat(qr(sqrt(d$w) * d$X, tol = 0)) / d$w
  h <- bandwidth(tau, size)
  h <- min(h + tied, (h + min(tau, 1 - tau)) / 2)
  pooled <- diff(repeated_quantiles(c(r[r != 0], 0), c(d$w[r != 0], tied * n), tau + c(-h, h)))
  density <- switch(o$form, ker = kernel_density(r, d$w, tau, h), iid = 2 * h / pooled,
                    nid = shrunken_density(d, tau, r, h, pooled, 2 * h * size / (n * leverage), ours))
  bread <- solve(crossprod(d$X, d$w * density * d$X), tol = 0)

  # The rows on the fit draw it towards the median, and ties hold it up to a step off.
  bias <- (0.5 - tau) * crossprod(d$X, d$w * scaling * leverage)
  steps <- tied^2 / 3 * crossprod(d$X, ifelse(rowSums(d$X != 0) > 0, d$w / leverage, 0) * d$X)
  cov <- bread %*% (independent_meat(d, o, r) + tcrossprod(bias) + steps) %*% bread
  df <- min(max(2 * h * (size - p), 1), n - p)
  if (is.null(d$cluster)) return(referred_to_t(cov, df))
  clustered <- corrected_sandwich(signed_scores(d, o, r), bread, density, d, o, df)
  list(cov = cov + clustered$cov, df = function(gradient) min(clustered$df(gradient), df), stretch = 1)
}

# A spacing that rests on m observations, if narrower than the pooled one, is drawn towards it. A
# kernel of mean one then shows where more residuals lie near the fit than the spacings promise.
shrunken_density <- function(d, tau, r, h, pooled, m, ours) {
  spacing <- abs(spacings(d, tau, h, ours$small_below, ours$small_above))
  spacing <- pmax(spacing, pooled + (spacing - pooled) / (1 + 8 / m))
  spacing[rowSums(d$X != 0) == 0] <- pooled
  kernel <- dnorm(pmin(2 * abs(r) / spacing, 37))
  kernel <- ifelse(r == 0, 1, kernel / weighted.mean(kernel, d$w * (r != 0)))
  2 * h / spacing * (1 + (kernel - 1) / (1 + 0.5 / m))
}
