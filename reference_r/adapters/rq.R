# quantreg::rq, with the standard errors of summary.rq.

# The simplex method is exact, but too slow for more rows than this.
most_simplex_rows <- 20000

fit_rq <- function(d, o) {
  d <- whitened(d)
  if (nrow(d$X) > most_simplex_rows)
    return(finish_rq(d, o, list(coef = exact_rq(d, o$tau)), paste(
      'quantreg::rq.wfit(method = "fn"), then method = "br" on the rows nearest that fit')))
  x <- slopes(d$X)
  w <- d$w
  solve_for <- function(y) {
    recorded("quantreg::rq", model_formula("y", d$X), tau = o$tau, weights = if (!is.null(w)) quote(w))
  }
  fit <- solve_for(d$y)
  answer <- list(coef = coef(fit))
  call <- attr(fit, "text")
  if (!is.null(o$se) && is.null(w) && is.null(d$cluster)) {
    # summary.rq has a fixed threshold of 2^-26 in the units of y. Unless our errors keep it too,
    # the units are changed so that it lies far below the residuals and far above their rounding.
    unit <- if (o$keep_unit) 1 else 2^round(log2(spread_of(d, answer)) - 14 * (o$se == "nid"))
    if (unit != 1) fit <- solve_for(d$y / unit)
    answer$cov <- tryCatch(summary(fit, se = o$se, covariance = TRUE)$cov * unit^2,
                           error = function(e) { warning(conditionMessage(e)); NULL })
    if (!is.null(answer$cov)) call <- paste0(call, ", then summary(se = ", deparse(o$se), ")")
  }
  finish_rq(d, o, answer, call)
}

# rq takes no start. Where several fits are optimal, ours stands in for R's if it is one of them.
restart_rq <- function(d, o, ours) {
  d <- whitened(d)
  answer <- list(coef = if_optimal(d, o$tau, ours$coef))
  finish_rq(d, o, answer, "quantreg::rq.wfit, to verify our quantile fits", ours)
}

# Twice the check loss, which at the median is the sum of the absolute residuals.
check_loss <- function(r, d, tau) 2 * sum(weights_of(d) * r * (tau - (r < 0)))

objective_rq <- function(d, o, answer) check_loss(residuals_at(whitened(d), answer$coef), d, o$tau)

# An exact solution at any size. Rows far from an interior-point fit count only through the sums of
# those above and of those below (Portnoy and Koenker 1997), as long as none of them changes side.
exact_rq <- function(d, tau) {
  X <- weights_of(d) * d$X
  y <- weights_of(d) * d$y
  simplex <- function(X, y) quantreg::rq.fit.br(X, y, tau)$coefficients
  if (nrow(X) <= most_simplex_rows) return(simplex(X, y))
  r <- residuals_at(d, quantreg::rq.fit.fnb(X, y, tau)$coefficients)
  side <- sign(r) * (rank(abs(r), ties.method = "first") > 2000)
  repeat {
    reduced <- function(A) rbind(A[side == 0, , drop = FALSE], (side > 0) %*% A, (side < 0) %*% A)
    coef <- simplex(reduced(X), drop(reduced(cbind(y))))
    crossed <- side * exact_residuals(d, coef) < 0
    if (!any(crossed)) return(coef)
    side[crossed] <- 0
  }
}

# `coef` if its check loss is the least but for rounding, and otherwise R's own solution.
if_optimal <- function(d, tau, coef) {
  own <- exact_rq(d, tau)
  if (is.null(coef)) return(own)
  move <- drop(d$X %*% (coef - own))
  # Drawing a far row in leaves the change in the loss as it is, and keeps its digits.
  r <- pmin(pmax(residuals_at(d, own), -abs(move)), abs(move))
  excess <- check_loss(r - move, d, tau) - check_loss(r, d, tau)
  if (excess <= sum(weights_of(d) * rounding_of(d, coef))) coef else own
}

# Add the scale and, unless summary.rq gave it, the covariance.
finish_rq <- function(d, o, answer, call, ours = NULL) {
  n <- observations(d, o)
  p <- ncol(d$X)
  w <- weights_of(d) * n / sum(weights_of(d))
  r <- exact_residuals(d, answer$coef)
  answer$scale <- upper_median(abs(r), w, min(p, n - 1)) / sqrt(qchisq(0.5, 1, qnorm(o$tau)^2))
  if (!is.null(o$se) && is.null(answer$cov)) {
    answer$cov <- quantile_cov(modifyList(d, list(w = w)), o, r, ours)
    call <- paste0(call, ", then the formula of summary(se = ", deparse(o$se), ")")
  }
  if (o$small_sample) answer$corrected <- corrected_quantile(modifyList(d, list(w = w)), o, r, ours)
  if (is.null(ours) && (isTRUE(o$se != "ker") || o$small_sample && o$form == "nid"))
    answer$doubt <- "The density of the errors rests on quantile fits that need not be unique."
  c(answer, list(converged = TRUE, call = call, df = test_df(d, n - p)))
}

# The sandwich of Koenker (2005, section 3.4), for what summary.rq cannot take: weights, clusters,
# very many rows, or a choice among equally good quantile fits.
quantile_cov <- function(d, o, r, ours) {
  tau <- o$tau
  h <- bandwidth(tau, sum(d$w))
  density <- switch(o$se, nid = spacing_density(d, o, h, ours), ker = kernel_density(r, d$w, tau, h),
                    iid = 1 / sparsity(d, r, h, ours$sparsity))
  bread <- solve(crossprod(d$X, d$w * density * d$X), tol = 0)
  meat <- independent_meat(d, o, r)
  if (!is.null(d$cluster)) meat <- meat + meat_of(signed_scores(d, o, r), d, o)
  bread %*% meat %*% bread
}

# Within clusters the signs count, and a zero residual, which has none, counts as independent.
signed_scores <- function(d, o, r) d$w * (r != 0) * (o$tau - (r < 0)) * d$X

independent_meat <- function(d, o, r) {
  alone <- is.null(d$cluster) | r == 0
  o$tau * (1 - o$tau) * meat_of(d$w * alone * d$X, modifyList(d, list(cluster = NULL)), o)
}

bandwidth <- function(tau, n) {
  h <- quantreg::bandwidth.rq(tau, n)
  while (h >= min(tau, 1 - tau)) h <- h / 2
  h
}

# How far the fit at tau + h lies above that at tau - h. They are ours if those are optimal.
spacings <- function(d, tau, h, below, above, guard = 0) {
  below <- if_optimal(d, tau - h, below)
  above <- if_optimal(d, tau + h, above)
  spacing <- drop(d$X %*% (above - below)) - guard
  spacing * (abs(spacing) > 8 * rounding_of(d, abs(above) + abs(below)))
}

spacing_density <- function(d, o, h, ours) {
  spacing <- spacings(d, o$tau, h, ours$coef_below, ours$coef_above, if (o$keep_unit) 2^-26 else 0)
  ifelse(spacing > 0, 2 * h / spacing, 0)
}

# The values at `ranks`, from zero, when each is repeated as often as its weight says.
ranked <- function(x, w, ranks) x[findInterval(ranks + 0.5, head(cumsum(w), -1), left.open = TRUE) + 1]

repeated_quantiles <- function(x, w, shares) {
  ranks <- shares * (sum(w) - 1)
  at <- function(ranks) ranked(sort(x), w[order(x)], ranks)
  at(floor(ranks)) + ranks %% 1 * (at(floor(ranks) + 1) - at(floor(ranks)))
}

kernel_density <- function(r, w, tau, h) {
  quartiles <- repeated_quantiles(r, w, c(0.25, 0.75))
  deviation <- sqrt(sum(w * (r - weighted.mean(r, w))^2) / (sum(w) - 1))
  dnorm(r, sd = (qnorm(tau + h) - qnorm(tau - h)) * min(deviation, diff(quartiles) / 1.34))
}

# The median slope of the residuals nearest zero on their ranks; `given`, if that is as good.
sparsity <- function(d, r, h, given) {
  n <- sum(d$w)
  ranks <- sum(d$w[r == 0]) + 0:max(ncol(d$X) + 1, ceiling(n * h))
  ranks <- ranks[ranks < n]
  level <- ranks / (n - ncol(d$X))
  slope_of <- function(values) quantreg::rq.fit.br(cbind(1, level), sort(values))$coefficients[2]
  nearest <- ranked(r[order(abs(r))], d$w[order(abs(r))], ranks)
  if (is.null(given)) return(slope_of(nearest))

  # Residuals that tie in size with the last can be taken in any order, whatever their signs.
  last <- max(abs(nearest))
  slack <- 2 * median(d$rounding) + 1e-12 * last
  tied <- which(abs(nearest) >= last - slack)
  most <- function(side) min(ceiling(sum(d$w[abs(r - side * last) <= slack])), length(tied))
  for (negative in (length(tied) - most(1)):most(-1)) {
    values <- sort(replace(nearest, tied, ifelse(seq_along(tied) <= negative, -last, last)))
    loss <- function(slope) sum(abs(values - slope * level - median(values - slope * level)))
    if (loss(given) <= loss(slope_of(values)) + length(ranks) * slack) return(given)
  }
  slope_of(nearest)
}
