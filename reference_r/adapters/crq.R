# quantreg::crq, for Powell's censored regression quantiles.

objective_crq <- function(d, o, answer) {
  fitted <- drop(d$X %*% answer$coef) + offset_of(d)
  check_loss(d$y - pmin(pmax(fitted, d$left), d$right), d, o$tau)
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
  with_clad_scale(d, o, list(coef = drop(coef(fit)), converged = TRUE, call = attr(fit, "text")))
}

# crq takes limits on one side only, and may never return on many rows. Buchinsky's (1994)
# iteration has neither fault: refit rq to the rows that are fitted between their limits.
fit_iterated_rq <- function(d, o) iterate_rq(d, o, rq_on(d, o, TRUE))

# From our answer, unless the iteration does better from its own start with a fit that we accept.
restart_crq <- function(d, o, ours) {
  own <- fit_iterated_rq(d, o)
  better <- objective_crq(d, o, own) < (1 - 1e-10) * objective_crq(d, o, ours)
  if (better && own$converged && !o$exact && is.null(refusal_crq(d, o, own, ours))) own
  else iterate_rq(d, o, ours$coef)
}

iterate_rq <- function(d, o, coef) {
  best <- list(coef = coef)
  for (iteration in 1:100) {
    inside <- informative(d, best$coef)
    identified <- qr(d$X[inside, , drop = FALSE])$rank == ncol(d$X)
    if (!identified) break
    refit <- list(coef = rq_on(d, o, inside))
    gain <- objective_crq(d, o, best) - objective_crq(d, o, refit)
    if (gain <= sum(weights_of(d) * rounding_of(d, best$coef))) break
    best <- refit
  }
  with_clad_scale(d, o, c(best, list(
    converged = identified, call = "quantreg::rq.wfit on the rows within the limits, iterated")))
}

# The rows that are fitted between their limits.
informative <- function(d, coef) {
  fitted <- drop(d$X %*% coef) + offset_of(d)
  margin <- 8 * rounding_of(d, coef)
  fitted > d$left + margin & fitted < d$right - margin
}

# clad passes over a fit that rests on too few rows, or that owes its objective to gross outliers.
refusal_crq <- function(d, o, answer, ours) {
  w <- weights_of(d) * observations(d, o) / sum(weights_of(d))
  fewest <- min(4 * ncol(d$X), sum(w) / 3)
  support <- function(answer) sum(w[informative(d, answer$coef)])
  uncensored <- sum(w[d$y <= d$left]) < o$tau * sum(w) && o$tau * sum(w) < sum(w[d$y < d$right])
  if (uncensored && support(answer) < fewest && support(ours) >= fewest)
    return(sprintf("R's fit leaves only %.4g observations between the limits, and clad asks for %.4g.",
                   support(answer), fewest))

  clipped <- function(y) pmin(pmax(y, d$left), d$right)
  fitted <- clipped(drop(d$X %*% ours$coef) + offset_of(d))
  r <- d$y - fitted
  typical <- median(abs(r)[abs(r) > rounding_of(d, ours$coef)])
  gross <- which(abs(r) > 200 * typical)
  d$y[gross] <- clipped(fitted + 10 * typical * sign(r))[gross]
  if (length(gross) && objective_crq(d, o, ours) <= objective_crq(d, o, answer))
    sprintf("R's fit owes that to %d gross outliers: with them drawn in, ours is better.", length(gross))
}

# The median residual on the side of the fit that is further from a limit, at Gaussian errors.
with_clad_scale <- function(d, o, answer) {
  if (anyNA(answer$coef)) return(answer)
  w <- weights_of(d) * observations(d, o) / sum(weights_of(d))
  r <- exact_residuals(d, answer$coef)
  inside <- informative(d, answer$coef)
  if (2 * sum(w[inside & r != 0]) <= sum(w[inside]) - ncol(d$X)) return(c(answer, list(scale = 0)))
  upward <- d$right - (d$y - r) >= (d$y - r) - d$left
  rows <- inside & ifelse(upward, r > 0, r < 0)
  if (!any(rows)) rows <- inside & r != 0
  gaussian <- ifelse(r > 0, qnorm((1 + o$tau) / 2), qnorm(o$tau / 2)) - qnorm(o$tau)
  c(answer, list(scale = upper_median((r / gaussian)[rows], w[rows])))
}

rq_on <- function(d, o, rows) {
  X <- d$X[rows, , drop = FALSE]
  quantreg::rq.wfit(X, (d$y - offset_of(d))[rows], o$tau, weights_of(d)[rows])$coefficients
}
