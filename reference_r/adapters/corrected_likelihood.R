# Small-sample inference for a likelihood fit, from its inverse information. Classical errors stay,
# and are referred to sqrt(N / df) t(df), which is exact for N uncensored Gaussian rows.

# A larger model, of which these rows are one part, gives its own `stacked` sandwich.
corrected_likelihood <- function(d, o, answer, inverse, stacked = sandwich(n - p)) {
  n <- observations(d, o)
  p <- ncol(d$X)
  conditional <- o$truncated || isTRUE(o$delayed)
  sandwich <- function(df) with(likelihood_derivatives(d, o, answer$coef, scales_of(d, o, answer)),
                                corrected_sandwich(scores, inverse, working, d, o, df))

  if (is.null(o$fixed_scale)) {
    V <- inverse[-(1:p), -(1:p), drop = FALSE] * (if (o$sampled) mean(d$w) else 1)
    mean_row <- apply(d$S, 2, weighted.mean, weights_of(d))
    m <- min(n, 0.5 / sum(mean_row * V %*% mean_row))
    N <- max(if (conditional && (o$scale_formula || o$law == "t")) m else (n + m) / 2, p + 1)
    df <- max(N - p - min(p, 4 * (ncol(d$S) - 1)), 1)
  } else {
    censored <- sum(weights_of(d)[d$lower <= (if (o$log) 0 else -Inf) | d$upper == Inf])
    N <- (2 * n - censored) * (if (o$law == "gaussian") n / censored else 1)
    df <- max(N - p, 1)
  }
  corrected <- if (o$robust) stacked
    else referred_to_t(inverse, df, if (is.finite(N)) sqrt(max(N / df, 1)) else 1)
  # A scale formula can leave some row's scale with fewer than 60 degrees of freedom.
  if (!o$robust && o$scale_formula && 0.5 / max(rowSums(d$S %*% V * d$S)) < 60) corrected$df <- sandwich(df)$df
  if (conditional && is.null(o$fixed_scale) && !o$scale_formula)
    corrected$tests <- function(coef, cov, t_df)
      fieller(coef, cov, if (o$robust) 1 else df / N, 3 - 2 * min(N / n, 1), if (o$robust) t_df else Inf)
  corrected
}

# With k g the slope of a coefficient b on the log scale, v the variance that this leaves, and
# x = g - (b - b0), the test of b0 is z = (g - r^(k/2) x) / sqrt(v + k^2 r^(k-1) Var(log scale) x^2).
fieller <- function(coef, cov, r, k, df) {
  s <- nrow(cov)
  if (all(is.finite(df))) k <- pmin(k, 0.7 / qt(0.975, df) / sqrt(cov[s, s]))
  g <- cov[-s, s] / cov[s, s] / k
  v <- diag(cov)[-s] - cov[-s, s]^2 / cov[s, s]
  m <- r^(k / 2)
  a <- k^2 * r^(k - 1) * cov[s, s]
  turning <- -m * v / (a * g)
  x <- ifelse(g * (g - coef - turning) < 0, turning, g - coef)
  # The limits solve a quadratic in x. Where it opens downwards, one or both are infinite.
  z <- qt(0.975, df)
  leading <- m^2 - a * z^2
  side <- ifelse(g < 0, -1, 1)
  discriminant <- a * g^2 + leading * v
  larger <- g * m + side * z * sqrt(pmax(discriminant, 0))
  near <- ifelse(discriminant < 0, -side * Inf, (g^2 - v * z^2) / larger)
  far <- ifelse(rep_len(leading, s - 1) > 0, larger / leading, side * Inf)
  list(p = 2 * pt(-abs(g - m * x) / sqrt(v + a * x^2), df), conf_low = coef - g + pmin(near, far),
       conf_high = coef - g + pmax(near, far))
}
