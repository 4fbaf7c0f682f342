# robustbase::glmrob, and its equations written out for what it lacks: the negative binomial, a
# fixed or exactly solved dispersion, case weights and the empirical sandwich. d$xw are x-weights.

fit_glmrob <- function(d, o) {
  x <- slopes(d$X)
  y <- if (is.null(d$trials)) d$y else cbind(d$y, d$trials - d$y)
  # glmrob's first step ignores the offset, which does least harm if that is centred.
  ones <- columns_of_one(d$X)
  centre <- if (is.null(ones)) 0 else median(offset_of(d))
  known <- offset_of(d) - centre
  family <- glm_family(o)
  given <- function(X, intercept) d$xw  # it fails on the numbers themselves
  fit <- suppressWarnings(recorded(
    "robustbase::glmrob", model_formula("y", d$X, if (!is.null(d$offset)) "offset(known)"), quote(family),
    weights.on.x = if (any(d$xw != 1)) quote(given),
    control = quote(robustbase::glmrobMqle.control(acc = 1e-14, maxit = 300, tcc = o$c))))
  coef <- coef(fit) - if (centre == 0) 0 else centre * ones
  call <- paste(attr(fit, "text"), "with the", family$family, "family")
  if (anyNA(coef)) return(list(coef = coef, converged = FALSE, call = call))
  if (o$family == "gamma") {
    answer <- fit_bounded(d, o, coef, fit$dispersion)
    return(modifyList(answer, list(call = paste0(call, ", then its loose root for the dispersion refined"))))
  }
  # glmrob can claim convergence far from a root, and deny it at one, so the equations decide.
  answer <- bounded_answer(d, o, coef, NULL, if (!o$robust) vcov(fit))
  c(answer, list(converged = bounded_step(d, o, coef, NULL)$size < 1e-10, call = call))
}

fit_bounded <- function(d, o, coef = NULL, dispersion = if (o$free) 0.5 else o$dispersion) {
  if (is.null(coef)) {
    m <- trials_of(d)
    z <- switch(o$family, binomial = binomial(o$link)$linkfun((d$y + 0.5) / (m + 1)), gamma = log(d$y), log(d$y + 0.5))
    coef <- lm.wfit(d$X, z - offset_of(d), weights_of(d) * d$xw)$coefficients
  }
  for (round in 1:300) {
    step <- bounded_step(d, o, coef, dispersion)
    coef <- coef + step$coef
    if (o$free) dispersion <- dispersion * exp(step$log_dispersion)
    if (o$free && o$family != "gamma" && dispersion < 1e-7 / median(d$y + 1)) dispersion <- 0
    if (converged <- step$size < 1e-10) break
  }
  # Zero is the estimate only if the counts vary no more than Poisson's.
  if (o$free && dispersion == 0)
    converged <- converged && sum(weights_of(d) * bounded_terms(d, o, coef, 0)$excess) <= 0
  c(bounded_answer(d, o, coef, dispersion),
    list(converged = converged, call = "Newton's method on the equations of Cantoni and Ronchetti (2001)"))
}

restart_bounded <- function(d, o, ours) fit_bounded(d, o, ours$coef, ours$dispersion)

# The mean and standard deviation of y, and the slope of the mean in eta.
bounded_law <- function(o, m, eta, dispersion) {
  if (o$family != "binomial") {
    mu <- exp(eta)
    variance <- switch(o$family, poisson = mu, gamma = dispersion * mu^2, mu + dispersion * mu^2)
    return(list(mu = mu, sigma = sqrt(variance), slope = mu))
  }
  chances <- log_chances(o, eta)
  density <- switch(o$link, logit = dlogis(eta), probit = dnorm(eta), cloglog = exp(eta - exp(eta)))
  list(mu = m * exp(chances$success), sigma = sqrt(m * exp(chances$success + chances$failure)), slope = m * density)
}

# E[r^j; y <= k] for j = 0, 1 and 2, from the laws that y follows when it is weighted by itself.
partial_moments <- function(o, m, law, dispersion, k) {
  mu <- law$mu
  size <- 1 / dispersion
  family <- if (o$family == "negative_binomial" && dispersion == 0) "poisson" else o$family
  below <- function(j) switch(family,
    poisson = ppois(k - j, mu),
    binomial = pbinom(k - j, pmax(m - j, 0), mu / m),
    negative_binomial = pnbinom(k - j, size + j, mu = mu * (size + j) / size),
    gamma = pgamma(k, size + j, scale = mu / size))
  first <- mu * below(1)
  second <- mu^2 * below(2) * switch(family, poisson = 1, binomial = 1 - 1 / m, 1 + dispersion) +
    if (family == "gamma") 0 else first
  A0 <- below(0)
  list(A0, (first - mu * A0) / law$sigma, (second - 2 * mu * first + mu^2 * A0) / law$sigma^2)
}

# Each row's terms, with its x-weight. Rows of no weight are put where nothing overflows. With the
# terms `held`, the same residuals are clipped as in those, so that differences meet no kink.
bounded_terms <- function(d, o, coef, dispersion, shift = 0, held = NULL) {
  m <- trials_of(d)
  c <- o$c
  law <- bounded_law(o, m, (drop(d$X %*% coef) + offset_of(d)) * (d$xw > 0) + shift, dispersion)
  r <- (d$y - law$mu) / law$sigma
  ends <- lapply(c(-c, c), function(t) law$mu + t * law$sigma)
  if (o$family != "gamma") ends <- if (is.null(held)) lapply(ends, floor) else held$ends
  inside <- if (is.null(held)) abs(r) <= c else held$inside
  L <- partial_moments(o, m, law, dispersion, ends[[1]])
  U <- partial_moments(o, m, law, dispersion, ends[[2]])
  psi <- ifelse(inside, r, c * sign(r))
  mean <- c * (1 - U[[1]] - L[[1]]) + U[[2]] - L[[2]]
  square <- U[[3]] - L[[3]] + c^2 * (1 - U[[1]] + L[[1]])
  a <- law$slope / law$sigma
  list(r = r, a = a, ends = ends, inside = inside, mean = mean, square = square,
       score = d$xw * a * (psi - mean), excess = d$xw * (psi^2 - square),
       working = d$xw * a^2 * (U[[3]] - L[[3]] - c * (U[[2]] + L[[2]])))
}

# Minus the derivatives of some terms, by differences of the fourth order.
falls <- function(terms_at, h) {
  at <- lapply(c(-2, -1, 1, 2), function(k) terms_at(k * h))
  lapply(c(score = "score", excess = "excess", r = "r"), function(name)
    (8 * (at[[2]][[name]] - at[[3]][[name]]) - at[[1]][[name]] + at[[4]][[name]]) / (12 * h))
}

# The rows' weighted scores, stacked with that of any free dispersion, and minus their derivative.
bounded_equations <- function(d, o, coef, dispersion, window = 0) {
  w <- weights_of(d)
  at <- bounded_terms(d, o, coef, dispersion)
  in_eta <- falls(function(h) bounded_terms(d, o, coef, dispersion, h, at), 2e-3 / pmax(at$a, 1))
  spread <- if (window > o$c) (abs(at$r) <= window) * o$c / window - at$inside else 0
  derivative <- crossprod(d$X, w * (in_eta$score + d$xw * at$a * spread * in_eta$r) * d$X)
  scores <- w * at$score * d$X
  if (o$free && dispersion > 0) {
    in_t <- falls(function(h) bounded_terms(d, o, coef, dispersion * exp(h), 0, at), 2e-3)
    derivative <- rbind(cbind(derivative, colSums(w * in_t$score * d$X)),
                        c(colSums(w * in_eta$excess * d$X), sum(w * in_t$excess)))
    scores <- cbind(scores, w * at$excess)
  }
  list(at = at, scores = scores, derivative = derivative)
}

# Newton's step if it is short, and otherwise a cautious one by reweighting.
bounded_step <- function(d, o, coef, dispersion) {
  found <- bounded_equations(d, o, coef, dispersion)
  location <- seq_along(coef)
  score <- colSums(found$scores)
  size_of <- function(step) max(abs(d$X %*% step[location])[d$xw > 0], abs(step[-location]))
  step <- tryCatch(solve(found$derivative, score), error = function(e) NaN * score)
  if (!isTRUE(size_of(step) < 0.3 && sum(step * score) >= 0) && !isTRUE(size_of(step) < 0.01)) {
    w <- weights_of(d) * d$xw
    safe <- with(found$at, crossprod(d$X, w * a^2 * pmin(1, o$c / abs(r)) * d$X))
    step <- c(solve(safe, score[location]), 2 * score[-location] / sum(w * found$at$square))
    return(list(coef = step[location] / max(1, size_of(step)), log_dispersion = sum(step[-location]) / max(1, size_of(step)), size = Inf))
  }
  list(coef = step[location], log_dispersion = sum(step[-location]), size = size_of(step))
}

# The weights and the covariance at some estimates, unless glmrob gave `cov`.
bounded_answer <- function(d, o, coef, dispersion, cov = NULL) {
  w <- weights_of(d)
  n <- observations(d, o)
  at <- bounded_terms(d, o, coef, dispersion)
  size <- abs(at$r)
  answer <- list(coef = coef, dispersion = dispersion, weights = d$xw * pmin(1, o$c / size), df = Inf,
                 rho = sum(w * d$xw * ifelse(size <= o$c, size^2 / 2, o$c * size - o$c^2 / 2)),
                 spread = if (o$family == "gamma") sqrt(dispersion) else 1)
  if (!o$robust) {
    if (is.null(cov)) {
      bread <- solve(crossprod(d$X, w * at$working * d$X))
      g <- colSums(w * d$xw * at$a * at$mean * d$X)
      cov <- bread %*% (crossprod(d$X, w * (d$xw * at$a)^2 * at$square * d$X) - tcrossprod(g) / n) %*% bread
    }
    answer$cov <- cov
    if (o$small_sample) answer$corrected <- corrected_glm(d, o, answer, FALSE)
    return(answer)
  }
  has_window <- !(o$free && dispersion > 0) && !(o$family == "binomial" && is.null(d$trials))
  kept <- d$xw > 0
  window <- has_window * 4.87 * n^(-1 / 3) * upper_median(size[kept], (w * d$xw)[kept]) / qnorm(0.75)
  found <- bounded_equations(d, o, coef, dispersion, window)
  bread <- solve(found$derivative)[seq_along(coef), , drop = FALSE]
  answer$cov <- bread %*% meat_of(found$scores, d, o) %*% t(bread)
  if (o$small_sample) answer$corrected <- corrected_sandwich(found$scores, bread, at$working, d, o, n - length(coef))
  answer
}
