# The censored or truncated likelihood, written with R's distribution functions and maximised by
# Newton's method. It stands in where R has no function (truncation, a scale that depends on
# covariates), or where survreg fails. Its derivatives are found numerically, unlike ours.

error_law <- function(o) {
  log_tail <- function(cdf, ...) function(z, lower) cdf(z, ..., lower.tail = lower, log.p = TRUE)
  switch(o$law,
    gaussian = list(density = function(z) dnorm(z, log = TRUE), tail = log_tail(pnorm)),
    logistic = list(density = function(z) dlogis(z, log = TRUE), tail = log_tail(plogis)),
    t = list(density = function(z) dt(z, o$df, log = TRUE), tail = log_tail(pt, o$df)),
    extreme = list(density = function(z) z - exp(z), tail = function(z, lower)
      if (lower) ifelse(z < -40, z, pexp(exp(z), log.p = TRUE)) else -exp(z)))
}

# log P(a < e < b), taken from the nearer tail, or by quadrature where a difference would cancel.
log_probability <- function(law, a, b, width) {
  between <- function(large, small) large + log1p(-exp(small - large))
  value <- ifelse(a > 0, between(law$tail(a, FALSE), law$tail(b, FALSE)),
                  between(law$tail(b, TRUE), law$tail(a, TRUE)))
  narrow <- which(width < 0.01)
  half <- width[narrow] / 2
  at <- function(node) law$density(a[narrow] + half * (1 + node))
  sides <- exp(at(-sqrt(0.6)) - at(0)) + exp(at(sqrt(0.6)) - at(0))
  value[narrow] <- at(0) + log(half * (8 + 5 * sides) / 9)
  value
}

transform_of <- function(o) if (isTRUE(o$log)) function(y) log(pmax(y, 0)) else identity

# Each row's log-likelihood, as a function of a move in its location (in scales) and its log scale.
# In a `delayed` sample, d$left is each row's entry.
row_terms <- function(d, o, coef, sigma) {
  law <- error_law(o)
  transform <- transform_of(o)
  if (isTRUE(o$delayed)) d$lower <- pmax(d$lower, d$left)
  eta <- drop(d$X %*% coef) + offset_of(d)
  sigma <- rep_len(sigma, length(eta))
  standard <- function(y) (transform(y) - eta) / sigma
  a <- standard(d$lower)
  b <- standard(d$upper)
  exact <- d$lower == d$upper
  width <- (if (isTRUE(o$log)) log1p((d$upper - d$lower) / pmax(d$lower, 0))
            else d$upper - d$lower) / sigma
  constant <- -log(sigma[exact]) - (if (isTRUE(o$log)) log(d$lower[exact]) else 0)
  function(move = 0, stretch = 0) {
    moved <- function(z) (z - move) / exp(stretch)
    value <- numeric(length(eta))
    value[exact] <- law$density(moved(a[exact])) - stretch + constant
    value[!exact] <- log_probability(law, moved(a[!exact]), moved(b[!exact]),
                                     width[!exact] / exp(stretch))
    if (isTRUE(o$delayed)) return(value - law$tail(moved(standard(d$left)), FALSE))
    if (!isTRUE(o$truncated)) return(value)
    value - log_probability(law, moved(standard(d$left)), moved(standard(d$right)),
                            (transform(d$right) - transform(d$left)) / sigma / exp(stretch))
  }
}

# Each row's first and second derivatives in (move, stretch), by twelfth-order differences.
numerical_derivatives <- function(d, o, coef, sigma) {
  g <- row_terms(d, o, coef, sigma)
  centre <- g()
  h <- 0.02
  k <- 1:6
  slope <- -(-1)^k * choose(12, 6 - k) / choose(12, 6) / k
  along <- function(move, stretch) {
    side <- function(steps) vapply(steps, function(j) g(j * h * move, j * h * stretch), centre)
    up <- side(k) - centre
    down <- side(-k) - centre
    cbind((up - down) %*% slope / h, (up + down) %*% (2 * slope / k) / h^2)
  }
  cbind(along(1, 0), along(0, 1), (along(1, 1)[, 2] - along(1, -1)[, 2]) / 4)
}

# The same for a truncated Gaussian, whose information can be too nearly singular for differences.
# They are central moments of z and z^2 between the limits, here by Gauss-Legendre quadrature.
truncated_derivatives <- function(d, o, coef, sigma) {
  standard <- function(y) (transform_of(o)(y) - offset_of(d) - drop(d$X %*% coef)) / sigma
  peak <- pmin(pmax(standard(d$left), 0), standard(d$right))
  from <- pmax(standard(d$left), -sqrt(peak^2 + 100))
  to <- pmin(standard(d$right), sqrt(peak^2 + 100))
  jacobi <- matrix(0, 64, 64)
  jacobi[cbind(2:64, 1:63)] <- 1:63 / sqrt(4 * (1:63)^2 - 1)
  rule <- eigen(jacobi, symmetric = TRUE)
  # Everything is a function of t = z - peak, which keeps the digits that a far limit would take.
  square <- function(t) t * (t + 2 * peak)
  integral <- function(f) Reduce(init = 0, x = 1:64, function(total, k) {
    t <- from - peak + (to - from) * (1 + rule$values[k]) / 2
    total + rule$vectors[1, k]^2 * exp(-square(t) / 2) * f(t)
  })
  means <- integral(function(t) cbind(1, t, square(t)))
  u <- function(t) t - means[, 2] / means[, 1]
  v <- function(t) square(t) - means[, 3] / means[, 1]
  second <- integral(function(t) cbind(u(t)^2, v(t)^2, u(t) * v(t))) / means[, 1]
  t <- standard(d$lower) - peak
  cbind(u(t), -second[, 1], v(t), -2 * v(t) - second[, 2], -2 * u(t) - second[, 3])
}

# Weighted row scores, the information in (coef, scale_coef), and each row's part in that on x'b.
likelihood_derivatives <- function(d, o, coef, sigma) {
  rows <- weights_of(d) * (if (o$truncated && o$law == "gaussian") truncated_derivatives(d, o, coef, sigma)
                           else numerical_derivatives(d, o, coef, sigma))
  Z <- d$X / sigma
  scores <- rows[, 1] * Z
  hessian <- crossprod(Z, rows[, 2] * Z)
  if (is.null(o$fixed_scale)) {
    cross <- crossprod(Z, rows[, 5] * d$S)
    scores <- cbind(scores, rows[, 3] * d$S)
    hessian <- rbind(cbind(hessian, cross), cbind(t(cross), crossprod(d$S, rows[, 4] * d$S)))
  }
  list(scores = scores, information = -hessian, working = pmax(-rows[, 2], 0) / weights_of(d) / sigma^2)
}

# The coefficients of the log-scale model S, which by default is a constant.
scale_coef_of <- function(answer) {
  if (is.null(answer$scale_coef)) log(answer[["scale"]]) else answer$scale_coef
}

scales_of <- function(d, o, answer) {
  if (is.null(o$fixed_scale)) exp(drop(d$S %*% scale_coef_of(answer))) else o$fixed_scale
}

with_scale <- function(d, o, answer) {
  scale <- exp(weighted.mean(log(rep_len(scales_of(d, o, answer), nrow(d$X))), weights_of(d)))
  c(answer, list(scale = scale, spread = scale, df = Inf))
}

objective_likelihood <- function(d, o, answer) {
  -sum(weights_of(d) * row_terms(d, o, answer$coef, scales_of(d, o, answer))())
}

# The inverse of a symmetric matrix. Taking eigenvalues by size keeps Newton's steps uphill.
inverse_of <- function(information) {
  unit <- 1 / sqrt(abs(diag(information)))
  parts <- eigen(information * outer(unit, unit), symmetric = TRUE)
  parts$vectors %*% (t(parts$vectors) / abs(parts$values)) * outer(unit, unit)
}

# Minimise `objective`, whose `derivatives` are the rows' weighted scores and the information. Only
# the `free` parameters move, and the iteration is abandoned where they are `beyond` some bound.
newton <- function(theta, objective, derivatives, n, free = seq_along(theta), beyond = function(theta) FALSE) {
  size <- Inf
  step <- 0 * theta
  for (iteration in 1:200) {
    last_size <- size
    here <- derivatives(theta)
    cov <- inverse_of(here$information[free, free, drop = FALSE])
    step[free] <- cov %*% colSums(here$scores)[free]
    size <- sqrt(sum(step * colSums(here$scores)) / n)
    if (size < 1e-13 || (size < 1e-7 && size > last_size / 2)) break
    # Near the maximum the gain is below rounding, so the full step is taken on trust.
    if (size > 1e-5) while (!isTRUE(objective(theta + step) <= objective(theta))) step <- step / 2
    if (beyond(theta + step)) break
    theta <- theta + step
  }
  c(here, list(theta = theta + step, cov = cov, converged = size < 1e-7))
}

restart_likelihood <- function(d, o, ours) {
  location <- seq_len(ncol(d$X))
  unpack <- function(theta) list(coef = theta[location], scale_coef = theta[-location])
  objective <- function(theta) objective_likelihood(d, o, unpack(theta))
  here <- newton(c(ours$coef, if (is.null(o$fixed_scale)) scale_coef_of(ours)), objective, function(theta)
    likelihood_derivatives(d, o, theta[location], scales_of(d, o, unpack(theta))), sum(weights_of(d)))
  cov <- here$cov
  answer <- unpack(here$theta)
  if (!is.null(o$fixed_scale)) answer$scale_coef <- NULL
  # Far beyond a truncation limit the model is nearly exponential, and location trades off
  # against scale so closely that rounding shows in the covariance.
  if (o$truncated || isTRUE(o$delayed)) {
    eta <- drop(d$X %*% answer$coef) + offset_of(d)
    beyond <- max(0, c(transform_of(o)(d$left) - eta, if (o$truncated) eta - transform_of(o)(d$right)) /
                       scales_of(d, o, answer))
    # Differences give the information to about twelve digits, and quadrature to all.
    error <- if (o$truncated && o$law == "gaussian") .Machine$double.eps else 1e-13
    inflation <- max(diag(cov) * diag(here$information))
    if (error * inflation * (1 + beyond^2) > 1e-10)
      answer$doubt <- "The information is too nearly singular to invert to eight digits."
  }
  if (o$small_sample) answer$corrected <- corrected_likelihood(d, o, answer, cov)
  if (o$robust) cov <- cov %*% meat_of(here$scores, d, o, d$X) %*% cov
  with_scale(d, o, c(answer, list(
    cov = cov, loglik = -objective(here$theta), converged = here$converged,
    call = "Newton's method on the log-likelihood")))
}

fit_likelihood <- function(d, o) {
  y <- if (isTRUE(o$log)) log(pmax(cbind(d$lower, d$upper), 0)) else cbind(d$lower, d$upper)
  y[!is.finite(y)] <- NA
  known <- rowSums(!is.na(y)) > 0
  start <- lm.fit(d$X[known, , drop = FALSE], (rowMeans(y, na.rm = TRUE) - offset_of(d))[known])
  log_scale <- rep(log(sd(start$residuals)), nrow(d$X))
  restart_likelihood(d, o, list(coef = start$coefficients,
                                scale_coef = if (is.null(o$fixed_scale)) qr.solve(d$S, log_scale)))
}
