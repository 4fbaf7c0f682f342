# quantreg::rq, with the standard errors of summary.rq.

# Given `ours`, the standard errors are those that R gives at our coefficients.
fit_rq <- function(d, o, ours = NULL) {
  d <- whitened(d)
  x <- slopes(d$X)
  w <- d$w
  # The simplex method is exact, but too slow for very many rows.
  simplex <- nrow(d$X) <= 1e5
  solve_for <- function(y) {
    recorded("quantreg::rq", model_formula("y", d$X), tau = o$tau,
             weights = if (!is.null(w)) quote(w), method = if (simplex) "br" else "fn")
  }
  fit <- solve_for(d$y)
  answer <- list(coef = if (is.null(ours)) coef(fit) else ours$coef, converged = TRUE,
                 call = attr(fit, "text"))
  if (is.null(o$se)) return(answer)

  # summary.rq has a fixed threshold of 2^-26 in the units of y. Unless our errors keep it too,
  # the units are changed so that it lies far below the residuals and far above their rounding.
  unit <- if (o$keep_unit) 1 else 2^round(log2(spread_of(d, answer)) - 14 * (o$se == "nid"))
  if (unit != 1) fit <- solve_for(d$y / unit)
  if (!is.null(ours)) {
    fit$coefficients[] <- ours$coef / unit
    fit$residuals[] <- residuals_at(d, ours$coef) / unit
  }
  doubt <- if (!simplex) "At this size R's quantile fits are approximate."
  note_ties <- function(w) {
    if (grepl("nonunique", conditionMessage(w)))
      doubt <<- "R's estimate of the density rests on a quantile fit that is not unique."
  }
  cov <- withCallingHandlers(warning = note_ties, tryCatch(
    summary(fit, se = o$se, covariance = TRUE)$cov * unit^2,
    error = function(e) { doubt <<- paste("summary.rq stopped:", conditionMessage(e)); NULL }))
  answer$call <- paste0(answer$call, ", then summary(se = ", deparse(o$se), ")")
  c(answer, list(cov = cov, doubt = doubt, df = nrow(d$X) - ncol(d$X)))
}

restart_rq <- fit_rq

# Twice the check loss, which at the median is the sum of the absolute residuals.
check_loss <- function(r, d, o) 2 * sum(weights_of(d) * r * (o$tau - (r < 0)))

objective_rq <- function(d, o, answer) check_loss(residuals_at(whitened(d), answer$coef), d, o)
