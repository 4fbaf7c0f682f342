# MASS::lqs, for LMS, and for LTS with an h that is too small for ltsReg.

fit_lqs <- function(d, o) {
  d <- whitened(d)
  x <- slopes(d$X)
  y <- d$y
  fit <- recorded("MASS::lqs", model_formula("y", d$X), method = o$method, quantile = o$h)
  list(coef = coef(fit), converged = TRUE, call = attr(fit, "text"))
}

objective_lqs <- function(d, o, answer) {
  squares <- sort(residuals_at(whitened(d), answer$coef)^2)
  if (o$method == "lts") sum(squares[1:o$h]) else squares[o$h]
}
