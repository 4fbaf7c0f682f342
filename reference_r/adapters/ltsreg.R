# robustbase::ltsReg. Its coef() is the reweighted fit, and raw.coefficients the LTS estimate.

# ltsReg takes h through alpha; the nudge keeps its floor() from landing one row short.
lts_alpha <- function(n, p, h) {
  least <- (n + p + 1) %/% 2
  if (h == n) 1 else if (h <= least) 0.5 else 0.5 + (h - least) / (2 * (n - least)) + 1e-13
}

fit_ltsreg <- function(d, o) {
  plain <- whitened(d)
  x <- slopes(plain$X)
  y <- plain$y
  fit <- recorded("robustbase::ltsReg", model_formula("y", plain$X),
                  alpha = lts_alpha(nrow(d$X), ncol(d$X), o$h), mcd = FALSE)
  raw <- fit$raw.coefficients
  # ltsReg's corrections depend on seeing the intercept, which weights or a full factor can hide.
  answer <- if (o$exact || ncol(d$X) == o$constant || o$constant != has_intercept(plain$X))
      from_raw_lts(plain, o, raw)
    else if (!o$reweight) list(coef = raw, scale = fit$raw.scale)
    else c(list(coef = coef(fit), scale = fit$scale, initial_coef = raw, initial_scale = fit$raw.scale),
           classical_lts(summary(fit)$sigma^2 * summary(fit)$cov.unscaled, sum(fit$lts.wt) - length(raw), o))
  if (o$robust && !o$exact) {
    sandwich <- from_raw_lts(plain, o, raw)
    for (name in c("cov", "df", "corrected")) answer[[name]] <- sandwich[[name]]
  }
  # ltsReg takes a very good fit for an exact one.
  c(answer, list(converged = o$exact || fit$raw.scale > 0, call = attr(fit, "text")))
}

# ltsReg takes no start, so concentration steps (Rousseeuw and Van Driessen 2006) are taken here.
restart_ltsreg <- function(d, o, ours) {
  d <- whitened(d)
  coef <- searched(ours)
  for (iteration in 1:20) {
    r <- residuals_at(d, coef)
    best <- order(abs(r))[1:o$h]
    step <- lm.fit(d$X[best, , drop = FALSE], r[best])$coefficients
    coef <- coef + ifelse(is.na(step), 0, step)
  }
  c(from_raw_lts(d, o, coef), list(converged = TRUE, call = "lm.fit on the h closest rows, iterated"))
}

# What ltsReg derives from a raw fit.
from_raw_lts <- function(d, o, raw) {
  n <- nrow(d$X)
  p <- length(raw)
  root_mean_square <- sqrt(objective_trimmed(d, o, list(coef = raw)) / o$h)
  if (o$exact) return(list(coef = raw, scale = root_mean_square))
  # Its correction factors depend only on the sizes, so they are read off a fit of invented data.
  # Without a slope, or with too few rows for ltsReg, they are those of the nearest size it takes.
  rows <- max(n, 2 * p + 1, 5)
  invented <- robustbase::ltsReg(matrix(rnorm(rows * max(p - o$constant, 1)), rows), c(1e6, rnorm(rows - 1)),
                                 intercept = o$constant, alpha = lts_alpha(n, p, o$h), mcd = FALSE)
  correction <- function(m, small_sample) if (m == n) 1 else small_sample * lts_consistency(m / n)
  scale <- root_mean_square * correction(o$h, invented$raw.cnp2[2])
  if (!o$reweight) return(list(coef = raw, scale = scale))

  within <- function(coef, scale) abs(residuals_at(d, coef)) <= qnorm(0.9875) * scale
  kept <- within(raw, scale)
  m <- sum(kept)
  refit <- lm.fit(d$X[kept, , drop = FALSE], d$y[kept])
  final <- sqrt(sum(refit$residuals^2) / (m - 1)) * correction(m, invented$cnp2[2])
  answer <- list(coef = refit$coefficients, scale = final, initial_coef = raw, initial_scale = scale)
  if (o$robust) return(c(answer, reweighted_lts_cov(d, o, answer, kept)))
  inliers <- within(refit$coefficients, final)
  df <- sum(inliers) - length(raw)
  variance <- sum(residuals_at(d, refit$coefficients)[inliers]^2) / df
  c(answer, classical_lts(variance * solve(crossprod(d$X[inliers, , drop = FALSE])), df, o))
}

classical_lts <- function(cov, df, o) {
  list(cov = cov, df = df, corrected = if (o$small_sample) referred_to_t(cov, df))
}

# What turns the root mean square of the smallest `share` of Gaussian errors into sigma.
lts_consistency <- function(share) {
  if (share >= 1) 1 else sqrt(share / pchisq(qchisq(share, 1), 3))
}

# The sandwich in which the raw fit's score passes into the reweighted fit's (Lopuhaa 1999).
reweighted_lts_cov <- function(d, o, answer, kept) {
  m <- sum(kept)
  df <- m - ncol(d$X)
  r <- residuals_at(d, answer$coef)
  raw_sizes <- abs(residuals_at(d, answer$initial_coef))
  closest <- raw_sizes <= sort(raw_sizes)[o$h] + rounding_of(d, answer$initial_coef)
  # The cut in units of sigma, which is itself estimated from the rows within the cut.
  k <- first_k <- qnorm(0.9875) * answer$initial_scale / sqrt(sum(r[kept]^2) / df)
  for (iteration in 1:8) {
    within <- pchisq(k^2, 1)
    k <- max(first_k / lts_consistency(within), 1.5)
  }
  share <- min(within * o$h / m, 1)
  inherited <- 2 * k * dnorm(k) * lts_consistency(share)^2 / share
  bread <- solve(crossprod(d$X[kept, , drop = FALSE]))
  scores <- (kept + inherited * closest) * r * d$X
  corrected <- if (!o$small_sample) NULL
    else if (is_ample(d, o, kept)) corrected_sandwich(scores, bread, kept, d, o, df)
    else anchored(d, o, answer$coef, answer$initial_coef, answer$initial_scale, default_bisquare)
  list(cov = m / df * bread %*% meat_of(scores, d, o) %*% bread, df = test_df(d, df), corrected = corrected)
}
