# MASS::rlm, for M and GM fits. d$w are case weights, and d$mallows a GM fit's leverage weights.

# A function in rlm's form: the weight psi(u) / u, or with deriv = 1 the slope of psi.
rlm_psi <- function(o) {
  own <- switch(o$psi, huber = MASS::psi.huber, bisquare = MASS::psi.bisquare,
                hampel = MASS::psi.hampel)
  # Without constants, MASS supplies its own defaults.
  if (!is.null(own)) return(function(u, deriv = 0) do.call(own, c(list(u), o$tuning, deriv = deriv)))
  robustbase_psi(o$psi, o$tuning)
}

case_weights <- function(d) weights_of(d) * (if (is.null(d$mallows)) 1 else d$mallows)

fit_rlm <- function(d, o, start = NULL, acc = 1e-14) {
  d <- whitened(d)
  from_least_squares <- is.null(start)
  x <- slopes(d$X)
  y <- d$y
  w <- if (!is.null(d$w) || !is.null(d$mallows)) case_weights(d)
  psi <- rlm_psi(o)
  # rlm's default test of convergence is on the residuals, where one huge outlier blinds it. It is
  # run in rounds, to stop once only rounding error is left, however large that is.
  for (round in 1:50) {
    fit <- suppressWarnings(recorded(
      "MASS::rlm", model_formula("y", d$X), weights = if (!is.null(w)) quote(w),
      wt.method = if (!is.null(w)) "case", psi = quote(psi), init = if (!is.null(start)) quote(start),
      test.vec = "w", acc = acc, maxit = 100))
    changes <- c(median(head(fit$conv, 50)), median(tail(fit$conv, 50)))
    rounding <- median(rounding_of(d, coef(fit))) / fit$s
    collapsed <- o$exact && !isTRUE(rounding < 1e-3)
    stalled <- isTRUE(changes[2] < rounding / 64) || isTRUE(changes[2] < 1e-6 && abs(log(changes[2] / changes[1])) < 0.1)
    converged <- fit$converged || collapsed || stalled
    if (converged || anyNA(coef(fit))) break
    start <- coef(fit)
  }
  if (from_least_squares && !collapsed && qr(d$X[fit$w > 0, , drop = FALSE])$rank < ncol(d$X)) {
    warning("From least squares rlm rejected every row that could determine some coefficient. ",
            "It was run again from rq's fit.")
    return(fit_rlm(d, o, lav_start(d)))
  }
  answer <- list(coef = coef(fit), scale = fit$s, converged = converged,
                 call = paste(attr(fit, "text"), "with the", o$psi, "psi"))
  if (o$exact) return(answer)
  finish_m(d, o, answer, if (!o$robust && is.null(w)) vcov(fit))
}

# A root can repel rlm's iteration, so the test must pass before rounding error has time to grow.
restart_rlm <- function(d, o, ours) {
  if (!o$exact) return(fit_rlm(d, o, ours$coef, acc = 1e-9))
  d <- whitened(d)
  list(coef = ours$coef, scale = upper_median(abs(residuals_at(d, ours$coef)), case_weights(d)) / 0.6745,
       converged = TRUE, call = "the median of our absolute residuals")
}

lav_start <- function(d) quantreg::rq.wfit(d$X, d$y, weights = case_weights(d))$coefficients

# rlm cannot hold its scale fixed, so this is its iteration from rq's fit, without the update.
fit_fixed_m <- function(d, o) iterate_fixed_m(whitened(d), o, lav_start(whitened(d)))

restart_fixed_m <- function(d, o, ours) {
  d <- whitened(d)
  iterate_fixed_m(d, o, if_optimal(modifyList(d, list(w = case_weights(d))), 0.5, searched(ours)))
}

iterate_fixed_m <- function(d, o, start) {
  r <- residuals_at(d, start)
  # LAV passes through p rows, whose zero residuals say nothing about the scale.
  v <- case_weights(d)
  scale <- upper_median(abs(r), v, ncol(d$X) / observations(d, o) * sum(v)) / qnorm(0.75)
  fit <- if (o$exact) list(coef = start, converged = TRUE) else m_step(d, rlm_psi(o), start, scale)
  answer <- list(coef = fit$coef, initial_coef = start, scale = scale, converged = fit$converged,
                 call = paste("quantreg::rq.wfit, then lm.wfit iterated with the", o$psi, "psi"))
  if (o$exact) answer else finish_m(d, o, answer)
}

objective_fixed_m <- function(d, o, answer) {
  d <- whitened(d)
  sum(case_weights(d) * abs(residuals_at(d, searched(answer))))
}

# The inverse of sum slope x x', with its eigenvalues relative to sum weight x x' `mended`. By
# default, an axis along which the loss is flat takes the curvature of the weights.
inverse_hessian <- function(X, slopes, weights, mended = function(x) ifelse(x > 1e-8, x, 1)) {
  to_white <- backsolve(qr.R(qr(sqrt(weights) * X, tol = 0)), diag(ncol(X)))
  Z <- X %*% to_white
  parts <- eigen(crossprod(Z, slopes * Z), symmetric = TRUE)
  axes <- to_white %*% parts$vectors
  axes %*% (t(axes) / mended(parts$values))
}

# The robustness weights, and unless rlm gave `cov`, the sandwich or Huber's (1981) covariance.
finish_m <- function(d, o, answer, cov = NULL) {
  psi <- rlm_psi(o)
  u <- residuals_at(d, answer$coef) / answer$scale
  w <- weights_of(d)
  v <- case_weights(d)
  n <- sum(w)
  p <- ncol(d$X)
  slope <- psi(u, deriv = 1)
  if (o$robust) {
    bread <- answer$scale * inverse_hessian(d$X, v * slope, v * psi(u))
    cov <- bread %*% meat_of(v * u * psi(u) * d$X, d, o, d$X) %*% bread
  } else if (is.null(cov)) {
    m <- sum(w * slope) / n
    K <- 1 + p / (n - 1) * sum(w * (slope - m)^2) / n / m^2
    bread <- solve(crossprod(d$X, v * d$X))
    cov <- (answer$scale * K / m)^2 * sum(w * (u * psi(u))^2) / (n - p) *
      bread %*% crossprod(d$X, v^2 / w * d$X) %*% bread
  }
  rho <- sum(v * robustbase::Mpsi(u, o$constants, o$psi, -1))
  answer <- c(answer, list(cov = cov, weights = psi(u), rho = rho, df = test_df(d, n - p)))
  if (o$small_sample) answer$corrected <- corrected_m(d, o, answer, psi)
  answer
}
