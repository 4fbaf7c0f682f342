# stats::lm, with the sandwich package's covariances.

fit_lm <- function(d, o) {
  x <- slopes(d$X)
  y <- d$y - offset_of(d)
  w <- d$w
  fit <- recorded("lm", model_formula("y", d$X), weights = if (!is.null(w)) quote(w))
  answer <- list(coef = coef(fit), converged = TRUE, call = attr(fit, "text"))
  if (anyNA(answer$coef)) return(answer)

  # lm takes every weight as a precision, so frequencies need their own degrees of freedom.
  n <- observations(d, o)
  df <- n - ncol(d$X)
  scale <- sqrt(deviance(fit) / df)
  if (o$exact) return(c(answer, list(scale = scale)))
  bread <- summary(fit)$cov.unscaled
  cov <- if (!o$robust) scale^2 * bread
    else if (!is.null(d$cluster)) sandwich::vcovCL(fit, d$cluster, type = "HC0", cadjust = TRUE)
    else if (o$frequency) n / df * bread %*% meat_of(sandwich::estfun(fit), d, o) %*% bread
    else sandwich::vcovHC(fit, type = "HC1")
  c(answer, list(scale = scale, cov = cov, rsquared = summary(fit)$r.squared, df = test_df(d, df)))
}
