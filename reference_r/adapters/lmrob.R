# robustbase::lmrob, for S and MM fits. Constants that `o` leaves out are R's own defaults.

lmrob_control <- function(o) {
  arguments <- list(
    setting = o$setting, psi = o$psi, bb = o$b, cov = if (!o$robust) ".vcov.w",
    refine.tol = 1e-13, rel.tol = 1e-13, scale.tol = 1e-13, k.max = 5000, max.it = 5000,
    maxit.scale = 5000, nResample = 2000, best.r.s = 20, k.fast.s = 2)
  call <- as.call(c(quote(robustbase::lmrob.control), Filter(Negate(is.null), arguments)))
  tuning <- list()
  tuning$tuning.chi <- o$tuning_chi
  # An M step with the S step's own loss stays at the S fit, and gives it lmrob's covariances.
  tuning$tuning.psi <- if (!o$s_only) o$tuning_psi else modifyList(eval(call), tuning)$tuning.chi
  # Set afterwards, because lmrob.control takes no plain constants for lqq.
  if (length(tuning)) call("modifyList", call, tuning) else call
}

fit_lmrob <- function(d, o, init = NULL) {
  x <- slopes(d$X)
  y <- d$y - offset_of(d)
  w <- d$precision
  fit <- recorded("robustbase::lmrob", model_formula("y", d$X), weights = if (!is.null(w)) quote(w),
                  control = lmrob_control(o), init = if (!is.null(init)) quote(init))
  initial <- fit
  while (!is.null(earlier <- if (is.null(initial$init.S)) initial[["init"]] else initial$init.S))
    initial <- earlier
  answer <- list(coef = coef(fit), scale = fit$scale, converged = fit$converged || fit$scale == 0,
                 initial_coef = if (anyNA(coef(fit))) coef(fit) else initial$coefficients,
                 initial_scale = initial$scale, call = attr(fit, "text"))
  if (!fit$converged || o$exact || anyNA(answer$coef)) return(answer)

  control <- fit$control
  r <- residuals_at(whitened(d), initial$coefficients)
  if (is.null(init) && o$robust && max(abs(initial$residuals - r)) > 1e-6 * initial$scale) {
    warning("lmrob kept S residuals that are not those of its S coefficients, which spoils its ",
            "covariance. It was run again from its own S fit, with the residuals corrected.")
    return(fit_lmrob(d, o, as_s_fit(initial$coefficients, initial$scale, r, control)))
  }
  u <- residuals_at(whitened(d), answer$coef) / fit$scale
  # R2 is that of the response, even where the fit was made to residuals.
  if (!is.null(d$response)) fit$fitted.values <- (fit$y <- d$response) - fit$residuals
  answer$cov <- lmrob_cov(fit, whitened(d), o, answer)
  if (o$small_sample)
    answer$corrected <- corrected_m(whitened(d), o, answer, robustbase_psi(control$psi, control$tuning.psi),
                                    if (is.null(o$setting)) scale_equation(r / fit$scale, control))
  c(answer, list(
    weights = unname(fit$rweights),
    rho = sum(robustbase::Mpsi(u, control$tuning.psi, control$psi, -1)),
    rsquared = if (!is.null(o$rsquared)) summary(fit)$r.squared, df = test_df(d, fit$df.residual)))
}

# The terms of the S-scale's equation at its standardised residuals, and their sum's derivative.
scale_equation <- function(u0, control) {
  chi <- function(deriv) robustbase::Mchi(u0, control$tuning.chi, control$psi, deriv)
  list(chi = chi(0), growth = sum(chi(1) * u0))
}

# lmrob's own covariance where it has ours. Otherwise (clusters, a breakdown point other than 50%,
# a matrix that R would patch) the influence functions of Croux, Dhaene and Hoorelbeke (2003).
lmrob_cov <- function(fit, d, o, answer) {
  if (!o$robust) return(unclass(fit$cov)[, , drop = FALSE])
  control <- fit$control
  psi <- function(u, deriv) robustbase::Mpsi(u, control$tuning.psi, control$psi, deriv)
  u <- residuals_at(d, answer$coef) / fit$scale
  A <- fit$scale * solve(crossprod(d$X, psi(u, 1) * d$X))
  scores <- psi(u, 0) * d$X
  if (!is.null(o$setting)) return(meat_of(scores %*% A, d, o))

  s_fit <- scale_equation(residuals_at(d, answer$initial_coef) / fit$scale, control)
  a <- drop(A %*% crossprod(d$X, psi(u, 1) * u)) / s_fit$growth
  bread <- cbind(A, -a)
  plain <- bread %*% meat_of(cbind(scores, s_fit$chi - mean(s_fit$chi)), d, o) %*% t(bread)
  avar1 <- plain - length(u) * (control$bb^2 - mean(s_fit$chi)^2) * outer(a, a)
  variances <- eigen(avar1 / sqrt(outer(diag(plain), diag(plain))), TRUE, only.values = TRUE)$values
  if (!is.null(d$cluster) || min(variances) < -1e-10) plain
  else if (control$bb == 0.5) unclass(fit$cov)[, , drop = FALSE]
  else avar1
}

# The s that solves sum chi(r / s) = b (n - p). lmrob's own solver can report a false zero.
m_scale <- function(r, p, control) {
  target <- control$bb * (length(r) - p)
  if (sum(r != 0) <= target) return(0)
  excess <- function(t) sum(robustbase::Mchi(r / exp(t), control$tuning.chi, control$psi)) - target
  exp(uniroot(excess, log(range(abs(r[r != 0]))) + c(-10, 10), tol = 1e-15)$root)
}

objective_lmrob <- function(d, o, answer) {
  d <- whitened(d)
  r <- residuals_at(d, searched(answer))
  if (o$exact) r[abs(r) <= 1000 * rounding_of(d, searched(answer))] <- 0
  m_scale(r, ncol(d$X), eval(lmrob_control(o)))
}

# lmrob cannot refine a given start, so that is done here, and lmrob takes the rest of the steps.
restart_lmrob <- function(d, o, ours) {
  # No fit can do better than a scale of zero, so an exact fit needs only its scale confirmed.
  if (o$exact) return(list(coef = ours$coef, scale = objective_lmrob(d, o, ours), converged = TRUE,
                           call = "the M-scale of our residuals"))
  control <- eval(lmrob_control(o))
  plain <- whitened(d)
  coef <- searched(ours)
  r <- residuals_at(plain, coef)
  for (iteration in 1:5000) {
    scale <- m_scale(r, ncol(d$X), control)
    weights <- robustbase::Mwgt(r / scale, control$tuning.chi, control$psi)
    step <- lm.wfit(plain$X, r, weights)$coefficients
    coef <- coef + step
    r <- r - drop(plain$X %*% step)
    if (max(abs(plain$X %*% step)[weights > 0]) < 1e-13 * scale) break
  }
  fit_lmrob(d, o, as_s_fit(coef, scale, r, control))
}

as_s_fit <- function(coef, scale, r, control) {
  control$method <- "S"
  structure(class = "lmrob.S", list(
    coefficients = coef, scale = scale, residuals = r, converged = TRUE, control = control,
    rweights = robustbase::Mwgt(r / scale, control$tuning.chi, control$psi)))
}
