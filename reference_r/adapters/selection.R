# Models of two equations: Heckman's by maximum likelihood or in two steps, and Cragg's hurdle.
# Derivatives are found symbolically by deriv3, unlike ours.
#
# A row is selected if its lower and upper ends are equal. In the other rows X and y are only filled
# in. The probit has the columns d$Z and the offset d$certain, which is far out in separated rows.
# Parameters are in the order (b, g, log sigma, theta), where theta = rho sigma. An answer's
# `further` are g and rho.

largest_rho <- 0.9999
# By how much the log-likelihood at a bound of rho must exceed that of a peak, to be preferred.
bound_must_gain <- 5

# The data with orthonormal probit columns, whose coefficients times `to_given` are those of Z.
with_probit <- function(d) {
  centring <- diag(ncol(d$Z))
  if (has_intercept(d$Z)) centring[1, -1] <- -apply(slopes(d$Z), 2, median)
  Z <- sweep(d$Z, 2, (diag(ncol(d$Z)) - centring)[1, ])
  inverse <- backsolve(qr.R(qr(Z, tol = 0)), diag(sqrt(nrow(Z)), ncol(Z)))
  modifyList(d, list(Z = Z %*% inverse, to_given = centring %*% inverse, selected = d$lower == d$upper,
                     b = seq_len(ncol(d$X)), g = ncol(d$X) + seq_len(ncol(Z))))
}

# The weighted scores and the information of terms that depend on one index for each of `columns`.
chained <- function(terms, columns, w) {
  each <- function(bind, f) do.call(bind, lapply(seq_along(columns), f))
  hessian <- attr(terms, "hessian")
  list(scores = each(cbind, function(j) w * attr(terms, "gradient")[, j] * columns[[j]]),
       information = -each(rbind, function(j) each(cbind, function(k)
         crossprod(columns[[j]], w * hessian[, j, k] * columns[[k]]))))
}

probit_index <- function(d, g) drop(d$Z %*% g) + d$certain

probit_loglik <- function(d, g) sum(weights_of(d) * pnorm((2 * d$selected - 1) * probit_index(d, g), log.p = TRUE))

# glm's probit, polished because glm stops by the deviance, with Fisher's information.
probit_of <- function(d) {
  w <- weights_of(d)
  term <- deriv3(~ log(pnorm(side * c)), "c", c("c", "side"))
  start <- glm.fit(d$Z, d$selected, w / mean(w) * (d$certain == 0), family = quasibinomial("probit"))
  found <- newton(start$coefficients, function(g) -probit_loglik(d, g), function(g)
    chained(term(probit_index(d, g), 2 * d$selected - 1), list(d$Z), w), sum(w))
  modifyList(found, list(cov = solve(crossprod(d$Z, w * probit_weights(d, found$theta) * d$Z))))
}

probit_weights <- function(d, g) {
  c <- probit_index(d, g)
  exp(2 * dnorm(c, log = TRUE) - pnorm(c, log.p = TRUE) - pnorm(-c, log.p = TRUE)) * (d$certain == 0)
}

# A covariance, and its form for a small sample, from a sandwich whose leverages are those of X.
both_sandwiches <- function(scores, bread, working, X, d, o) {
  list(cov = bread %*% meat_of(scores, d, o) %*% t(bread), corrected = if (o$small_sample)
    corrected_sandwich(scores, bread, working, modifyList(d, list(X = X)), o, observations(d, o) - ncol(X)))
}

both_classical <- function(cov, d, o) {
  n <- if (o$frequency) sum(weights_of(d)[d$selected]) else sum(d$selected)
  df <- max(n - ncol(d$X) - 1, 1)
  list(cov = cov, corrected = if (o$small_sample) referred_to_t(cov, df, sqrt(n / df)))
}

probit_covariances <- function(probit, d, o) {
  if (!o$robust) return(list(cov = probit$cov, corrected = probit["cov"]))
  both_sandwiches(probit$scores, probit$cov, probit_weights(d, probit$theta), d$Z, d, o)
}

# The answer, from the parameters, their covariances `whole`, and those of the probit's alone.
two_part_answer <- function(d, o, theta, whole, own, ...) {
  t <- max(d$g) + 1
  sigma <- exp(theta[[t]])
  rho <- theta[-(1:t)] / sigma
  errors <- function(whole, own) if (!is.null(whole)) sqrt(c(
    diag(d$to_given %*% own %*% t(d$to_given)),
    if (length(rho)) c(-rho, 1 / sigma) %*% whole[t + 0:1, t + 0:1] %*% c(-rho, 1 / sigma)))
  outcome <- function(cov) cov[c(d$b, t), c(d$b, t)]
  corrected <- whole$corrected
  list(coef = theta[d$b], scale = sigma, spread = sigma, df = Inf, further = c(d$to_given %*% theta[d$g], rho),
       cov = outcome(whole$cov), further_se = errors(whole$cov, own$cov),
       corrected = if (o$small_sample && !is.null(corrected)) modifyList(corrected, list(cov = outcome(corrected$cov))),
       corrected_further_se = if (o$small_sample) errors(corrected$cov, own$corrected$cov), ...)
}

# Heckman's two steps, with the covariance of their equations stacked on the probit's.
two_steps <- function(d, o, probit) {
  w <- weights_of(d) * d$selected
  c <- probit_index(d, probit$theta) * d$selected
  y <- d$y - offset_of(d)
  mills <- quote(dnorm(c) / pnorm(c))
  shrinkage <- bquote(.(mills) * (.(mills) + c))
  ratio <- eval(mills)
  second <- lm.wfit(cbind(d$X, ratio), y, w, tol = 1e-10)
  eta <- drop(d$X %*% second$coefficients[d$b])
  theta <- second$coefficients[[ncol(d$X) + 1]]
  t <- log(weighted.mean((y - eta - theta * ratio)^2 + theta^2 * eval(shrinkage), w)) / 2
  log_scale <- max(t, log(abs(theta)))

  # The classical derivative is the expected one, which is that at residuals of zero.
  if (!o$robust) y <- eta + theta * ratio
  e <- bquote(y - eta - theta * .(mills))
  equations <- list(e, bquote(.(e)^2 + theta^2 * .(shrinkage) - exp(2 * t)), bquote(.(mills) * .(e)))
  ones <- matrix(1, length(y))
  columns <- list(eta = d$X, c = d$Z, t = ones, theta = ones)
  here <- environment()
  each <- function(f) Map(f, equations, columns[-2])
  rows <- each(function(equation, own) do.call(cbind, lapply(names(columns), function(name)
    -crossprod(own, w * eval(D(equation, name), here) * columns[[name]]))))
  for_probit <- cbind(matrix(0, ncol(d$Z), ncol(d$X)), solve(probit$cov), 0, 0)
  bread <- solve(rbind(rows[[1]], for_probit, rows[[2]], rows[[3]]), tol = 0)
  whole <- if (o$robust) {
    own <- each(function(equation, own) w * eval(equation, here) * own)
    both_sandwiches(cbind(own[[1]], probit$scores, own[[2]], own[[3]]), bread, d$selected, d$X, d, o)
  } else {
    # The error's cumulants follow from the derivatives of the ratio.
    k2 <- exp(2 * log_scale) - theta^2 * eval(shrinkage)
    k3 <- theta^3 * eval(D(D(mills, "c"), "c"))
    k4 <- theta^4 * eval(D(D(D(mills, "c"), "c"), "c"))
    W <- cbind(d$X, 0 * d$Z, 0, ratio)
    meat <- crossprod(W, w * k2 * W)
    s <- ncol(W) - 1
    meat[d$g, d$g] <- solve(probit$cov)
    meat[s, ] <- meat[, s] <- colSums(w * k3 * W)
    meat[s, s] <- sum(w * (k4 + 2 * k2^2))
    both_classical(bread %*% meat %*% base::t(bread), d, o)
  }
  list(theta = unname(c(second$coefficients[d$b], probit$theta, log_scale, theta)), whole = whole)
}

fit_two_steps <- function(d, o) {
  d <- with_probit(d)
  probit <- probit_of(d)
  steps <- two_steps(d, o, probit)
  two_part_answer(d, o, steps$theta, steps$whole, probit_covariances(probit, d, o),
                  converged = probit$converged, call = "glm's probit, then lm with the inverse Mills ratio")
}

# The likelihood's parameters are (b, g, log sigma, atanh rho).
selection_loglik <- function(d, theta) {
  t <- theta[[max(d$g) + 1]]
  rho <- tanh(theta[[max(d$g) + 2]])
  u <- residuals_at(d, theta[d$b]) / exp(t)
  c <- probit_index(d, theta[d$g])
  sum(weights_of(d) * ifelse(d$selected, dnorm(u, log = TRUE) - t +
    pnorm((c + rho * u) / sqrt(1 - rho^2), log.p = TRUE), pnorm(-c, log.p = TRUE)))
}

selection_derivatives <- function(d, theta) {
  term <- deriv3(~ s * (-t - ((y - eta) / exp(t))^2 / 2) +
                   log(pnorm(s * (c * cosh(a) + (y - eta) / exp(t) * sinh(a)) - (1 - s) * c)),
                 c("eta", "c", "t", "a"), c("eta", "c", "t", "a", "y", "s"))
  terms <- term(drop(d$X %*% theta[d$b]), probit_index(d, theta[d$g]), theta[[max(d$g) + 1]],
                theta[[max(d$g) + 2]], d$y - offset_of(d), d$selected)
  ones <- matrix(1, nrow(d$X))
  c(chained(terms, list(d$X, d$Z, ones, ones), weights_of(d)), list(working = -attr(terms, "hessian")[, 1, 1]))
}

selection_parameters <- function(d, answer) {
  q <- ncol(d$Z)
  c(answer$coef, solve(d$to_given, answer$further[1:q], tol = 0), log(answer[["scale"]]), atanh(answer$further[-(1:q)]))
}

is_at_bound <- function(theta) abs(theta[[length(theta)]]) > atanh(largest_rho) - 1e-9

selection_objective <- function(d, theta) {
  mean_weight <- if (isTRUE(d$sampled)) mean(weights_of(d)) else 1
  bound_must_gain * mean_weight * is_at_bound(theta) - selection_loglik(d, theta)
}

objective_heckman <- function(d, o, answer) {
  d <- c(with_probit(d), sampled = o$sampled)
  selection_objective(d, selection_parameters(d, answer))
}

# The peak above a start, or the maximum at the bound of rho towards which it leads. The other
# parameters are first put right for each rho at which it starts.
selection_peak <- function(theta, d) {
  k <- length(theta)
  climb <- function(theta, ...) newton(theta, function(theta) -selection_loglik(d, theta),
    function(theta) selection_derivatives(d, theta), sum(weights_of(d)), ...)
  found <- if (is_at_bound(theta)) list(theta = theta) else climb(theta, beyond = is_at_bound)
  if (!is_at_bound(found$theta)) return(found)
  side <- sign(found$theta[k])
  # The likelihood grows steep towards a bound, which is therefore approached in stages.
  for (a in if (is_at_bound(theta)) Inf else c(2:4, Inf))
    theta <- (found <- climb(replace(theta, k, side * min(a, atanh(largest_rho))), free = -k))$theta
  # It is no maximum if the likelihood rises inwards.
  if (side * sum(found$scores[, k]) > 0) found else climb(theta)
}

heckman_answer <- function(d, o, probit, found) {
  k <- length(found$theta)
  sigma <- exp(found$theta[[k - 1]])
  rho <- tanh(found$theta[[k]])
  theta <- unname(replace(found$theta, k, rho * sigma))
  whole <- own <- NULL
  if (!is_at_bound(found$theta)) {
    J <- diag(k)
    J[k, k - 1:0] <- sigma * c(rho, 1 - rho^2)
    bread <- J %*% found$cov %*% t(J)
    scores <- found$scores %*% solve(J, tol = 0)
    order <- c(d$g, seq_len(k)[-d$g])
    whole <- if (o$robust) both_sandwiches(scores, bread, found$working, d$X, d, o) else both_classical(bread, d, o)
    own <- if (!o$robust) both_classical(bread[d$g, d$g], d, o)
      else both_sandwiches(scores[, order], bread[d$g, order, drop = FALSE], probit_weights(d, theta[d$g]), d$Z, d, o)
  }
  if (o$small_sample) {
    # Tests and intervals move towards the covariance of the two steps.
    steps <- two_steps(d, o, probit)
    V <- steps$whole$corrected$cov
    share <- if (is.null(whole)) 1 else min(8 * V[k, k] / exp(2 * steps$theta[k - 1]), 1)
    if (is.null(whole)) own <- probit_covariances(probit, d, o)
    shown <- if (is.null(whole)) steps$whole$corrected else whole$corrected
    wider <- (1 - share) * shown$cov + share * (V + tcrossprod(theta - steps$theta))
    variance <- function(cov, gradient) drop(gradient %*% cov[d$b, d$b] %*% gradient)
    whole <- list(cov = whole$cov, corrected = modifyList(shown, list(stretch = function(gradient)
      shown$stretch * sqrt(variance(wider, gradient) / variance(shown$cov, gradient)))))
  }
  two_part_answer(d, o, theta, whole, own, loglik = selection_loglik(d, found$theta),
                  converged = found$converged, call = "Newton's method on the log-likelihood")
}

restart_heckman <- function(d, o, ours) {
  d <- with_probit(d)
  heckman_answer(d, o, probit_of(d), selection_peak(selection_parameters(d, ours), d))
}

# From the probit and least squares, at each of the correlations o$starts.
fit_heckman <- function(d, o) {
  d <- c(with_probit(d), sampled = o$sampled)
  probit <- probit_of(d)
  w <- weights_of(d) * d$selected
  coef <- lm.wfit(d$X, d$y - offset_of(d), w, tol = 1e-10)$coefficients
  start <- c(coef, probit$theta, log(weighted.mean(residuals_at(d, coef)^2, w)) / 2)
  peaks <- lapply(o$starts, function(rho) selection_peak(c(start, atanh(rho)), d))
  best <- which.min(vapply(peaks, function(peak) selection_objective(d, peak$theta), 0))
  heckman_answer(d, o, probit, peaks[[best]])
}

# The participants alone, as likelihood.R takes them.
amount_of <- function(d) {
  of_rows <- function(values) if (is.matrix(values)) values[d$selected, , drop = FALSE] else values[d$selected]
  own <- lapply(d[intersect(names(d), c("X", "lower", "upper", "left", "offset", "w"))], of_rows)
  c(own, list(S = matrix(1, nrow(own$X)), right = rep(Inf, nrow(own$X))))
}

objective_hurdle <- function(d, o, answer) {
  d <- with_probit(d)
  objective_likelihood(amount_of(d), o, answer) - probit_loglik(d, solve(d$to_given, answer$further, tol = 0))
}

restart_hurdle <- function(d, o, ours) {
  d <- with_probit(d)
  probit <- probit_of(d)
  part <- amount_of(d)
  plain <- modifyList(o, list(robust = FALSE, small_sample = FALSE))
  amount <- if (is.null(ours)) fit_likelihood(part, plain) else restart_likelihood(part, plain, ours)
  own <- c(d$b, max(d$g) + 1)
  bread <- diag(max(own))
  bread[own, own] <- amount$cov
  bread[d$g, d$g] <- probit$cov
  whole <- list(cov = bread, corrected = list(cov = bread))
  if (o$robust) {
    rows <- likelihood_derivatives(part, o, amount$coef, amount$scale)
    scores <- cbind(0 * d$X, probit$scores, 0)
    scores[d$selected, own] <- rows$scores
    whole <- both_sandwiches(scores, bread, replace(0 * d$y, d$selected, rows$working), d$X, d, o)
  }
  if (o$small_sample) whole$corrected <- modifyList(
    corrected_likelihood(part, o, amount, amount$cov, whole$corrected), whole$corrected["cov"])
  two_part_answer(d, o, c(amount$coef, probit$theta, amount$scale_coef), whole, probit_covariances(probit, d, o),
                  loglik = amount$loglik + probit_loglik(d, probit$theta), doubt = amount$doubt,
                  converged = amount$converged && probit$converged,
                  call = "glm's probit, and Newton's method on the amount's log-likelihood")
}

fit_hurdle <- function(d, o) restart_hurdle(d, o, NULL)
