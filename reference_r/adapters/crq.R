# quantreg::crq, for Powell's censored regression quantiles.

objective_crq <- function(d, o, answer) {
  fitted <- drop(d$X %*% answer$coef) + offset_of(d)
  check_loss(d$y - pmin(pmax(fitted, d$left), d$right), d, o)
}

fit_crq <- function(d, o) {
  x <- slopes(d$X)
  y <- d$y - offset_of(d)
  limit <- d[[o$side]] - offset_of(d)
  w <- d$w
  # crq finds Curv only on the search path.
  suppressPackageStartupMessages(library(quantreg))
  response <- sprintf('Curv(y, limit, ctype = "%s")', o$side)
  fit <- recorded("quantreg::crq", model_formula(response, d$X), taus = o$tau,
                  weights = if (!is.null(w)) quote(w), method = "Powell")
  list(coef = drop(coef(fit)), converged = TRUE, call = attr(fit, "text"))
}

# crq takes limits on one side only, and may never return on many rows. Buchinsky's (1994)
# iteration has neither fault: refit rq to the rows that are fitted between their limits.
fit_iterated_rq <- function(d, o) restart_crq(d, o, list(coef = rq_on(d, o, TRUE)))

restart_crq <- function(d, o, ours) {
  best <- list(coef = ours$coef)
  for (iteration in 1:100) {
    fitted <- drop(d$X %*% best$coef) + offset_of(d)
    inside <- fitted > d$left & fitted < d$right
    if (qr(d$X[inside, , drop = FALSE])$rank < ncol(d$X)) break
    refit <- list(coef = rq_on(d, o, inside))
    if (objective_crq(d, o, refit) >= (1 - 1e-10) * objective_crq(d, o, best)) break
    best <- refit
  }
  c(best, list(converged = TRUE, call = "quantreg::rq.wfit on the rows within the limits, iterated"))
}

rq_on <- function(d, o, rows) {
  X <- d$X[rows, , drop = FALSE]
  quantreg::rq.wfit(X, (d$y - offset_of(d))[rows], o$tau, weights_of(d)[rows])$coefficients
}
