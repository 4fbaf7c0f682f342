# Small-sample covariances of M, GM, S, MM and reweighted LTS fits, on whitened data. A `psi` is a
# function in rlm's form: the weight psi(u) / u, or with deriv = 1 the slope of psi.

robustbase_psi <- function(name, constants) function(u, deriv = 0) {
  if (deriv == 0) robustbase::Mwgt(u, constants, name) else robustbase::Mpsi(u, constants, name, 1)
}

gaussian_efficiency <- function(psi) {
  z <- seq(-8, 8, by = 0.002)
  weighted.mean(z^2 * psi(z), dnorm(z))^2 / weighted.mean((z * psi(z))^2, dnorm(z))
}

# Reweighted least squares at a fixed scale.
m_step <- function(d, psi, coef, scale) {
  r <- residuals_at(d, coef)
  for (iteration in 1:20000) {
    step <- lm.wfit(d$X, r, case_weights(d) * psi(r / scale))$coefficients
    step[is.na(step)] <- 0
    coef <- coef + step
    r <- r - drop(d$X %*% step)
    change <- median(abs(d$X %*% step)) / scale + max(abs(d$X %*% step) / pmax(abs(r), scale))
    if (change < 1e-13) break
  }
  list(coef = coef, converged = change < 1e-13)
}

# Each observation's share of the information sum w working x x'.
leverages_of <- function(d, o, working) {
  hat(qr(sqrt(weights_of(d) * working) * d$X, tol = 0)) / (if (o$frequency) weights_of(d) else 1)
}

# Whether there are so many rows, all of slight leverage, that an inefficient fit needs no anchor.
is_ample <- function(d, o, working) {
  observations(d, o) >= 1000 * ncol(d$X) && max(leverages_of(d, o, working)) <= 0.01
}

m_working_weights <- function(d, o, psi, u) {
  case_weights(d) / weights_of(d) * pmax(psi(u), if (identical(o$psi, "huber")) 0.1 else 0)
}

# `answer` has coef, scale and the asymptotic cov. `s_fit` is for a scale that an S fit gave: it has
# that fit's chi(u0) and the sum of chi'(u0) u0.
corrected_m <- function(d, o, answer, psi, s_fit = NULL) {
  n <- observations(d, o)
  p <- ncol(d$X)
  if (!o$robust) return(referred_to_t(answer$cov, (n - p) / 2, sqrt(n / (n - p))))
  working <- m_working_weights(d, o, psi, residuals_at(d, answer$coef) / answer$scale)
  if (gaussian_efficiency(psi) >= 0.799 || is_ample(d, o, working))
    return(m_sandwich(d, o, answer$coef, answer$scale, psi, s_fit))
  anchored(d, o, answer$coef, answer$coef, answer$scale, robustbase_psi(o$psi, o$anchor_tuning), s_fit)
}

# V + dd', where V is the covariance of an M step from `start`, and d leads from that to `coef`.
anchored <- function(d, o, coef, start, scale, psi, s_fit = NULL) {
  anchor <- m_step(d, psi, start, scale)$coef
  corrected <- m_sandwich(d, o, anchor, scale, psi, s_fit)
  modifyList(corrected, list(cov = corrected$cov + tcrossprod(coef - anchor)))
}

m_sandwich <- function(d, o, coef, scale, psi, s_fit) {
  u <- residuals_at(d, coef) / scale
  working <- m_working_weights(d, o, psi, u)
  slopes <- case_weights(d) * psi(u, deriv = 1)
  bread <- scale * shrunk_inverse(d, o, slopes, working)
  scores <- case_weights(d) * u * psi(u) * d$X
  if (!is.null(s_fit)) {
    bread <- cbind(bread, -bread %*% crossprod(d$X, slopes * u) / s_fit$growth)
    scores <- cbind(scores, s_fit$chi - mean(s_fit$chi))
  }
  corrected_sandwich(scores, bread, working, d, o, observations(d, o) - ncol(d$X))
}

# The inverse of sum psi' x x'. Between leverages of 0.03 and 0.2 a row's slope goes over to its
# expected value, and then no axis keeps less than a quarter of its expected curvature.
shrunk_inverse <- function(d, o, slopes, working) {
  share <- approx(c(0.03, 0.2), 0:1, leverages_of(d, o, working), rule = 2)$y
  information <- weights_of(d) * working
  to_white <- backsolve(qr.R(qr(sqrt(information) * d$X, tol = 0)), diag(ncol(d$X)))
  k <- sum(slopes) / sum(information)
  Z <- d$X %*% to_white
  parts <- eigen(crossprod(Z, ((1 - share) * slopes + share * k * information) * Z), symmetric = TRUE)
  axes <- to_white %*% parts$vectors
  axes %*% (t(axes) / pmax(parts$values, if (any(share > 0)) k / 4 else -Inf))
}
