# robustbase::ltsReg. Its coef() is the reweighted fit, and raw.coefficients the LTS estimate.

# ltsReg takes h through alpha; the nudge keeps its floor() from landing one row short.
lts_alpha <- function(n, p, h) {
  least <- (n + p + 1) %/% 2
  if (h == n) 1 else if (h == least) 0.5 else 0.5 + (h - least) / (2 * (n - least)) + 1e-13
}

fit_ltsreg <- function(d, o) {
  plain <- whitened(d)
  x <- slopes(plain$X)
  y <- plain$y
  fit <- recorded("robustbase::ltsReg", model_formula("y", plain$X),
                  alpha = lts_alpha(nrow(d$X), ncol(d$X), o$h), mcd = FALSE)
  raw <- fit$raw.coefficients
  # ltsReg's corrections depend on seeing the intercept, which weights or a full factor can hide.
  answer <- if (o$exact || !o$has_scale || o$constant != has_intercept(plain$X))
      from_raw_lts(plain, o, raw)
    else if (!o$reweight) list(coef = raw, scale = fit$raw.scale)
    else list(coef = coef(fit), scale = fit$scale, initial_coef = raw, initial_scale = fit$raw.scale,
              cov = summary(fit)$sigma^2 * summary(fit)$cov.unscaled,
              df = sum(fit$lts.wt) - length(raw))
  # ltsReg takes a very good fit for an exact one.
  c(answer, list(converged = o$exact || fit$raw.scale > 0, call = attr(fit, "text")))
}

objective_ltsreg <- function(d, o, answer) {
  sum(sort(residuals_at(whitened(d), searched(answer))^2)[1:o$h])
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
  if (o$exact || !o$has_scale) return(list(coef = raw))
  n <- nrow(d$X)
  # Its correction factors depend only on the sizes, so they are read off a fit of invented data.
  invented <- robustbase::ltsReg(matrix(rnorm(n * (length(raw) - o$constant)), n), c(99, rnorm(n - 1)),
                                 intercept = o$constant, alpha = lts_alpha(n, length(raw), o$h),
                                 mcd = FALSE)
  correction <- function(m, small_sample) {
    z <- qnorm((n + m) / (2 * n))
    if (m == n) 1 else small_sample / sqrt(1 - 2 * n / m * z * dnorm(z))
  }
  scale <- sqrt(objective_ltsreg(d, o, list(coef = raw)) / o$h) *
    correction(o$h, invented$raw.cnp2[2])
  if (!o$reweight) return(list(coef = raw, scale = scale))

  within <- function(coef, scale) abs(residuals_at(d, coef)) <= qnorm(0.9875) * scale
  kept <- within(raw, scale)
  m <- sum(kept)
  refit <- lm.fit(d$X[kept, , drop = FALSE], d$y[kept])
  final <- sqrt(sum(refit$residuals^2) / (m - 1)) * correction(m, invented$cnp2[2])
  inliers <- within(refit$coefficients, final)
  df <- sum(inliers) - length(raw)
  variance <- sum(residuals_at(d, refit$coefficients)[inliers]^2) / df
  list(coef = refit$coefficients, scale = final, initial_coef = raw, initial_scale = scale, df = df,
       cov = variance * solve(crossprod(d$X[inliers, , drop = FALSE])))
}
