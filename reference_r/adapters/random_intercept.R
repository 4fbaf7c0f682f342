# A censored regression with a Gaussian random intercept, tau v, for each level of d$unit. The
# users' R has no function for it. Each unit's likelihood is summed over a fine, even grid of v, with
# none of our closed forms, and maximised by Newton's method in (coef, log sigma, tau).

# Sampling weights multiply a unit's log-likelihood, and frequencies repeat a row within it.
panel_of <- function(d, o) {
  unit <- match(d$unit, sort(unique(d$unit)))
  transform <- if (isTRUE(o$log)) function(y) log(pmax(y, 0)) else identity
  first <- match(seq_len(max(unit)), unit)
  list(unit = unit, exact = d$lower == d$upper,
       lower = transform(d$lower) - offset_of(d), upper = transform(d$upper) - offset_of(d),
       width = if (isTRUE(o$log)) log1p((d$upper - d$lower) / pmax(d$lower, 0)) else d$upper - d$lower,
       repeats = if (o$sampled) rep(1, length(unit)) else weights_of(d),
       weights = if (o$sampled) d$w[first] else rep(1, length(first)))
}

# The log-likelihood of the rows `at`, with its derivatives in the mean (e, in sigmas) and in log
# sigma (t). They follow from the first four moments of the error between the row's ends.
gaussian_terms <- function(panel, at, mean, sigma) {
  a <- (panel$lower[at] - mean) / sigma
  b <- (panel$upper[at] - mean) / sigma
  width <- panel$width[at] / sigma
  value <- dnorm(a, log = TRUE) - log(sigma)
  open <- which(!panel$exact[at])
  value[open] <- log_probability(error_law(list(law = "gaussian")), a[open], b[open], width[open])
  heights <- lapply(list(a, b), function(z) exp(dnorm(z, log = TRUE) - value))
  edge <- function(k) replace(a, !is.finite(a), 0)^k * heights[[1]] - replace(b, !is.finite(b), 0)^k * heights[[2]]
  e <- edge(0)
  t <- edge(1)
  terms <- cbind(value, e, t, ee = t - e^2, et = edge(2) - e - e * t, tt = edge(3) - t - t^2)
  point <- which(width < 1e-4)
  z <- a[point] + width[point] / 2
  if (length(point)) terms[point, -1] <- cbind(z, z^2 - 1, -1, -2 * z, -2 * z^2)
  terms
}

# For each unit, even steps over the v at which its integrand is within exp(-45) of the peak. No
# feature is narrower than the standard deviation that v would have if all its rows were exact.
grid_of <- function(panel, eta, sigma, tau) {
  rows <- seq_along(eta)
  by_unit <- function(v, term)
    drop(rowsum(panel$repeats * gaussian_terms(panel, rows, eta + tau * v[panel$unit], sigma)[, term], panel$unit))
  bisect <- function(inside, outside, is_inside) {
    while (any(abs(outside - inside) > step)) {
      middle <- (inside + outside) / 2
      keep <- is_inside(middle) %in% TRUE
      inside[keep] <- middle[keep]
      outside[!keep] <- middle[!keep]
    }
    outside
  }
  step <- 0.6 / sqrt(1 + drop(rowsum(panel$repeats, panel$unit)) * (tau / sigma)^2)
  reach <- 1 + abs(by_unit(0 * step, "e") * tau / sigma)
  peak <- bisect(-reach, reach, function(v) by_unit(v, "e") * tau / sigma > v)
  height <- function(v) by_unit(v, "value") - v^2 / 2
  least <- height(peak) - 45
  ends <- lapply(c(-11, 11), function(far) bisect(peak, peak + far, function(v) height(v) > least))
  count <- ceiling((ends[[2]] - ends[[1]]) / step) + 1
  unit <- rep(seq_along(count), count)
  list(unit = unit, count = count, step = step, v = ends[[1]][unit] + step[unit] * (sequence(count) - 1))
}

# The log-likelihood, the units' weighted scores, the information, and each unit's mean of tau v.
integrated <- function(d, o, coef, sigma, tau) {
  panel <- panel_of(d, o)
  eta <- drop(d$X %*% coef)
  grid <- grid_of(panel, eta, sigma, tau)
  row <- rep(seq_along(eta), grid$count[panel$unit])
  node <- (cumsum(grid$count) - grid$count)[panel$unit[row]] + sequence(grid$count[panel$unit])
  terms <- panel$repeats[row] * gaussian_terms(panel, row, eta[row] + tau * grid$v[node], sigma)
  height <- drop(rowsum(terms[, "value"], node)) + dnorm(grid$v, log = TRUE)
  top <- c(tapply(height, grid$unit, max))
  share <- exp(height - top[grid$unit])
  total <- drop(rowsum(share, grid$unit))
  share <- share / total[grid$unit]

  Z <- cbind(d$X[row, , drop = FALSE], grid$v[node]) / sigma
  at_nodes <- rowsum(cbind(terms[, "e"] * Z, terms[, "t"]), node)
  scores <- rowsum(share * at_nodes, grid$unit)
  mass <- share * panel$weights[grid$unit]
  cross <- crossprod(Z, mass[node] * terms[, "et"])
  hessian <- rbind(cbind(crossprod(Z, mass[node] * terms[, "ee"] * Z), cross), c(cross, sum(mass[node] * terms[, "tt"]))) +
    crossprod(sqrt(mass) * (at_nodes - scores[grid$unit, ]))
  order <- c(seq_along(coef), if (is.null(o$fixed_scale)) length(coef) + 2, length(coef) + 1)
  jacobian <- if (isTRUE(o$log)) sum((weights_of(d) * log(d$upper))[panel$exact]) else 0
  list(loglik = sum(panel$weights * (top + log(total * grid$step))) - jacobian,
       scores = panel$weights * scores[, order], information = -hessian[order, order],
       effects = tau * drop(rowsum(share * grid$v, grid$unit)))
}

tau_of <- function(answer) answer[["scale"]] * sqrt(answer$intraclass / (1 - answer$intraclass))

objective_random_intercept <- function(d, o, answer)
  -integrated(d, o, answer$coef, answer[["scale"]], tau_of(answer))$loglik

restart_random_intercept <- function(d, o, ours) {
  p <- ncol(d$X)
  free <- is.null(o$fixed_scale)
  sigma_of <- function(theta) if (free) exp(theta[p + 1]) else o$fixed_scale
  at <- function(theta) integrated(d, o, theta[1:p], sigma_of(theta), theta[length(theta)])
  # Zero is stationary whether or not it is a maximum, so R starts beside it.
  theta <- unname(c(ours$coef, if (free) log(ours[["scale"]]), max(tau_of(ours), 1e-4 * ours[["scale"]])))
  here <- at(theta)
  size <- Inf
  for (iteration in 1:100) {
    last_size <- size
    step <- drop(inverse_of(here$information) %*% colSums(here$scores))
    size <- sqrt(sum(step * colSums(here$scores)) / sum(weights_of(d)))
    if (size < 1e-12 || (size < 1e-7 && size > last_size / 2)) break
    # A step may change neither scale by much, since the grid grows with their ratio.
    step <- step / max(1, abs(step[-(1:p)]) / c(if (free) 1, 0.7 * (abs(theta[length(theta)]) + sigma_of(theta))))
    while (!isTRUE((there <- at(theta + step))$loglik >= here$loglik) && size > 1e-5) step <- step / 2
    theta <- theta + step
    here <- there
  }
  sigma <- sigma_of(theta)
  tau <- theta[length(theta)] * (abs(theta[length(theta)]) > 1e-6 * sigma)
  # The last parameter becomes the logarithm of the total scale.
  jacobian <- diag(length(theta))
  jacobian[length(theta), -(1:p)] <- c(if (free) sigma^2, tau) / (sigma^2 + tau^2)
  bread <- jacobian %*% inverse_of(here$information)
  cov <- bread %*% t(jacobian)
  panel <- panel_of(d, o)
  model <- working_model(d, o, panel, theta[1:p], sigma, tau, here$effects)
  corrected <- if (o$small_sample) c(list(cov = cov), model[c("df", "stretch")])
  if (o$robust) {
    if (is.null(d$cluster)) d$cluster <- panel$unit
    scores <- here$scores[panel$unit, ] / tabulate(panel$unit)[panel$unit]
    cov <- bread %*% meat_of(scores, d, o) %*% t(bread)
    if (o$small_sample)
      corrected <- corrected_sandwich(scores, bread, model$working, modifyList(d, list(X = model$X)), o, Inf)
  }
  list(coef = theta[1:p], scale = sigma, spread = sigma, intraclass = tau^2 / (sigma^2 + tau^2), cov = cov,
       df = Inf, corrected = corrected, loglik = here$loglik, effects = here$effects, converged = size < 1e-7,
       call = "Newton's method on the log-likelihood, integrated on a grid")
}

fit_random_intercept <- function(d, o) {
  pooled <- fit_likelihood(d, modifyList(o, list(robust = FALSE, small_sample = FALSE)))
  scale <- pooled$scale / sqrt(1 + is.null(o$fixed_scale))
  restart_random_intercept(d, o, list(coef = pooled$coef, scale = scale, intraclass = 0.5))
}

# The uncensored model whose rows have the working weights of the fit, in units of sigma: its
# quasi-demeaned columns, and the degrees of freedom and stretch of t for a gradient.
working_model <- function(d, o, panel, coef, sigma, tau, effects) {
  mean <- drop(d$X %*% coef) + effects[panel$unit]
  working <- pmax(-gaussian_terms(panel, seq_along(mean), mean, sigma)[, "ee"], 0)
  ratio <- (tau / sigma)^2
  size <- drop(rowsum(panel$repeats * working, panel$unit))
  means <- rowsum(panel$repeats * working * d$X, panel$unit) / pmax(size, 1e-300)
  unshrunk <- 1 / (1 + size * ratio)
  X <- d$X - ((1 - sqrt(unshrunk)) * means)[panel$unit, , drop = FALSE]
  w <- panel$weights / (if (o$sampled) mean(d$w) else 1)
  root <- qr.R(qr(sqrt(w[panel$unit] * panel$repeats * working) * X, tol = 0))
  between <- tcrossprod(forwardsolve(t(root), t(sqrt(w) * size * unshrunk * means)))
  J <- crossprod(sqrt(w * pmin(size, 1)) * cbind(unshrunk, size * unshrunk))
  J[1, 1] <- J[1, 1] + (if (is.null(o$fixed_scale)) max(sum(w * pmax(size - 1, 0)), 1) else 1e15)
  leverages <- c(ncol(X) - ratio * sum(diag(between)), sum(diag(between)))
  sizes <- function(gradient) {
    white <- forwardsolve(t(root), gradient)
    slope <- sum(white * between %*% white) / sum(white^2)
    solved <- solve(J, f <- c(1 - ratio * slope, slope), tol = 0)
    m <- max(1 / sum(f * solved), 1)
    c(m, min(max(m * (1 - sum(solved * leverages)), 1), m))
  }
  list(X = X, working = working, df = function(gradient) sizes(gradient)[2],
       stretch = function(gradient) sqrt(sizes(gradient)[1] / sizes(gradient)[2]))
}
