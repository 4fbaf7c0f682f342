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
  Z <- sqrt(weights_of(d) * working) * d$X
  colSums(forwardsolve(t(qr.R(qr(Z, tol = 0))), t(Z))^2) / (if (o$frequency) weights_of(d) else 1)
}

# Whether there are so many rows, and so little rests on influential ones, that an inefficient fit
# needs no anchor.
is_ample <- function(d, o, working) {
  if (observations(d, o) < 1000 * ncol(d$X)) return(FALSE)
  Q <- qr.Q(qr(sqrt(weights_of(d) * working) * d$X, tol = 0))
  norm(crossprod(Q * (leverages_of(d, o, working) > 0.01)), "2") <= 0.2
}

m_working_weights <- function(d, o, psi, u) {
  case_weights(d) / weights_of(d) * pmax(psi(u), if (identical(o$psi, "huber")) 0.1 else 0)
}

# `answer` has coef, scale and the asymptotic cov. `s_fit` is for a scale that an S fit gave: it has
# that fit's chi(u0) and the sum of chi'(u0) u0.
corrected_m <- function(d, o, answer, psi, s_fit = NULL) {
  n <- observations(d, o)
  p <- ncol(d$X)
  if (!o$robust && !is.null(o$setting)) return(referred_to_t(answer$cov, n - p))
  if (!o$robust) return(referred_to_t(answer$cov, (n - p) / 2, if (o$psi == "huber") 1 else sqrt(n / (n - p))))
  working <- m_working_weights(d, o, psi, residuals_at(d, answer$coef) / answer$scale)
  if (gaussian_efficiency(psi) >= 0.799 || is_ample(d, o, working))
    return(m_sandwich(d, o, answer$coef, answer$scale, psi, s_fit, isTRUE(o$median_scale)))
  anchored(d, o, answer$coef, answer$coef, answer$scale, robustbase_psi(o$psi, o$anchor_tuning), s_fit,
           rescalings = if (is.null(s_fit)) 2 else 0)
}

default_bisquare <- function(u, deriv = 0) {
  robustbase_psi("bisquare", robustbase::.Mpsi.tuning.default("bisquare"))(u, deriv)
}

# The root of sum w r^2 / (kappa (1 - p / n) sum w), where kappa makes it consistent.
error_scale <- function(d, coef, scale) {
  gaussian <- function(k) integrate(function(z) z^k * default_bisquare(z) * dnorm(z), 0,
                                    robustbase::.Mpsi.tuning.default("bisquare"), rel.tol = 1e-13)$value
  r <- residuals_at(d, coef)
  v <- case_weights(d)
  sqrt(weighted.mean(r^2, v * default_bisquare(r / scale)) / (gaussian(2) / gaussian(0)) / (1 - ncol(d$X) / sum(v)))
}

# V + dd', where V is the covariance of an M step from `start`, and d leads from that to `coef`.
anchored <- function(d, o, coef, start, scale, psi, s_fit = NULL, rescalings = 0) {
  anchor <- m_step(d, psi, start, scale)$coef
  for (again in seq_len(rescalings)) {
    scale <- error_scale(d, anchor, scale)
    anchor <- m_step(d, psi, anchor, scale)$coef
  }
  corrected <- m_sandwich(d, o, anchor, scale, psi, s_fit)
  modifyList(corrected, list(cov = corrected$cov + tcrossprod(coef - anchor)))
}

m_sandwich <- function(d, o, coef, scale, psi, s_fit, median_scale = FALSE) {
  u <- residuals_at(d, coef) / scale
  working <- m_working_weights(d, o, psi, u)
  slopes <- case_weights(d) * psi(u, deriv = 1)
  information <- weights_of(d) * working
  # As its pull on the fit grows, a row's part in each derivative goes over to its expected value.
  pull <- ifelse(working > 0, leverages_of(d, o, working) / sqrt(working), 0)
  share <- approx(c(0.03, 0.2), 0:1, pull, rule = 2)$y
  shrunk <- function(x) (1 - share) * x + share * information * sum(x) / sum(information)
  floored <- function(curvatures) pmax(curvatures, sum(slopes) / sum(information) / 4)
  bread <- scale * (if (any(share > 0)) inverse_hessian(d$X, shrunk(slopes), information, floored)
                    else inverse_hessian(d$X, slopes, case_weights(d) * psi(u)))
  scores <- case_weights(d) * u * psi(u) * d$X
  if (!is.null(s_fit)) {
    bread <- cbind(bread, -bread %*% crossprod(d$X, shrunk(slopes * u)) / s_fit$growth)
    scores <- cbind(scores, s_fit$chi - mean(s_fit$chi))
  }
  if (median_scale) {
    # The median of |u| is 0.6745. Its equation is a step, whose slope is taken from a triangle.
    beyond <- abs(u) / 0.6745 - 1
    kernel <- case_weights(d) * pmax(1 - abs(beyond), 0)
    tilt <- crossprod(sign(u) * kernel, d$X) / 0.6745
    a <- bread %*% crossprod(d$X, shrunk(slopes * u)) / sum(kernel)
    a <- a / max(1 - drop(tilt %*% a) / scale, 0.5)
    bread <- cbind(bread + a %*% tilt %*% bread / scale, -a)
    scores <- cbind(scores, case_weights(d) * pmin(pmax(beyond / 0.02, -0.5), 0.5))
  }
  corrected_sandwich(scores, bread, working, d, o, observations(d, o) - ncol(d$X))
}
