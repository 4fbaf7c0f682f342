# MASS::lqs, for LMS, and for LTS with an h that is too small for ltsReg.

fit_lqs <- function(d, o) {
  d <- whitened(d)
  x <- slopes(d$X)
  y <- d$y
  fit <- recorded("MASS::lqs", model_formula("y", d$X), method = o$method, quantile = o$h)
  c(from_lqs(d, o, coef(fit)), list(converged = TRUE, call = attr(fit, "text")))
}

# Our scales carry small-sample factors that those of lqs lack.
from_lqs <- function(d, o, coef) {
  if (o$method == "lts") return(from_raw_lts(d, o, coef))
  n <- nrow(d$X)
  half_width <- sqrt(objective_trimmed(d, o, list(coef = coef)))
  quantile <- qnorm((n + min(o$h, n - 0.5)) / (2 * n))
  list(coef = coef, scale = (1 + 5 / (n - ncol(d$X))) * half_width / quantile)
}

# An LMS fit is a local minimum only if no move brings all the rows on the edges of its strip
# nearer, that is, if a weighted mean of their signed rows is zero. rq finds the weights.
restart_lms <- function(d, o, ours) {
  d <- whitened(d)
  r <- residuals_at(d, ours$coef)
  half_width <- sort(abs(r))[o$h]
  edge <- abs(abs(r) - half_width) <= 1e-9 * half_width + rounding_of(d, ours$coef)
  stationary <- o$exact || {
    A <- rbind(t(unique(sign(r[edge]) * d$X[edge, , drop = FALSE])), 1)
    target <- c(numeric(ncol(d$X)), 1)
    weights <- suppressWarnings(quantreg::rq.fit.br(
      rbind(1000 * A, diag(ncol(A))), c(1000 * target, numeric(ncol(A))))$coefficients)
    max(abs(A %*% weights - target), -weights) < 1e-8
  }
  if (!stationary) stop("a narrower strip holds the same rows, so this is no local minimum")
  c(from_lqs(d, o, ours$coef), list(converged = TRUE, call = "the minimax condition at our fit"))
}

objective_trimmed <- function(d, o, answer) {
  squares <- sort(residuals_at(whitened(d), searched(answer))^2)
  if (o$method == "lts") sum(squares[1:o$h]) else squares[o$h]
}
