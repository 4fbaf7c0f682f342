# stats::glm and MASS::glm.nb. d$y counts the successes of any d$trials.

trials_of <- function(d) if (is.null(d$trials)) rep(1, nrow(d$X)) else d$trials

# R's family. `alpha` is a negative binomial's, which is Poisson at zero.
glm_family <- function(o, alpha = o$dispersion) {
  if (o$family == "negative_binomial" && alpha > 0) return(MASS::negative.binomial(1 / alpha))
  switch(o$family, binomial = binomial(o$link), gamma = Gamma("log"), poisson())
}

# Each row's log-likelihood, in a form that holds for a response that is not whole.
glm_log_density <- function(d, o, eta, dispersion) {
  y <- d$y
  m <- trials_of(d)
  if (o$family == "gamma") return(dgamma(y, 1 / dispersion, scale = dispersion * exp(eta), log = TRUE))
  if (o$family == "binomial") {
    chances <- log_chances(o, eta)
    ways <- if (is.null(d$trials)) 0 else lchoose(m, y)
    return(ways + ifelse(y > 0, y * chances$success, 0) + ifelse(y < m, (m - y) * chances$failure, 0))
  }
  if (o$family == "poisson" || dispersion == 0) return(y * eta - exp(eta) - lgamma(y + 1))
  size <- 1 / dispersion
  -y * log1p(size / exp(eta)) - size * log1p(exp(eta) / size) - log(y + size) - lbeta(y + 1, size)
}

log_chances <- function(o, eta) switch(o$link,
  logit = list(success = plogis(eta, log.p = TRUE), failure = plogis(-eta, log.p = TRUE)),
  probit = list(success = pnorm(eta, log.p = TRUE), failure = pnorm(-eta, log.p = TRUE)),
  cloglog = list(success = log(-expm1(-exp(eta))), failure = -exp(eta)))

objective_glm <- function(d, o, answer) {
  eta <- drop(d$X %*% answer$coef) + offset_of(d)
  w <- weights_of(d)
  dispersion <- answer$dispersion
  if (o$family == "gamma" && o$free)
    dispersion <- sum(Gamma()$dev.resids(d$y, exp(eta), w)) / sum(w)
  -sum(w * glm_log_density(d, o, eta, dispersion))
}

fit_glm <- function(d, o, start = NULL, alpha = o$dispersion) {
  x <- slopes(d$X)
  y <- d$y / trials_of(d)
  scaled <- weights_of(d) / if (o$sampled) mean(weights_of(d)) else 1
  w <- scaled * trials_of(d)
  known <- offset_of(d)
  model <- model_formula("y", d$X, if (!is.null(d$offset)) "offset(known)")
  weights <- if (any(w != 1)) quote(w)
  estimates_alpha <- o$family == "negative_binomial" && o$free
  call <- NULL
  if (estimates_alpha && is.null(alpha)) {
    fit <- suppressWarnings(recorded("MASS::glm.nb", model, weights = weights))
    call <- attr(fit, "text")
    start <- coef(fit)
    alpha <- 1 / fit$theta
  }
  # glm stops by the deviance, which settles half of the digits, and keeps the weights of the step
  # before the last. So it is run again until nothing changes.
  for (round in 1:300) {
    family <- glm_family(o, alpha)
    fit <- suppressWarnings(recorded("glm", model, quote(family), weights = weights,
      start = if (!is.null(start)) quote(start), control = quote(glm.control(1e-12, 100))))
    if (anyNA(coef(fit))) return(list(coef = coef(fit), converged = FALSE))
    moved <- if (is.null(start)) Inf else max(abs(d$X %*% (coef(fit) - start)))
    start <- coef(fit)
    if (estimates_alpha) {
      before <- alpha
      alpha <- likeliest_alpha(y, fitted(fit), w)
      moved <- max(moved, abs(alpha - before) / 100)
    }
    if (converged <- moved < 1e-12 + median(rounding_of(d, start)) * (o$family == "binomial")) break
  }

  n <- observations(d, o)
  df <- n - ncol(d$X)
  pearson <- sum(residuals(fit, "pearson")^2) / df
  phi <- if (o$family != "gamma") 1 else if (o$free) pearson else o$dispersion
  answer <- list(coef = start, converged = converged, spread = sqrt(phi),
                 call = c(call, paste(attr(fit, "text"), "with the", family$family, "family")),
                 dispersion = if (o$family == "gamma") phi else alpha)
  is_plain <- all(d$y %% 1 == 0) && !o$sampled && o$family %in% c("binomial", "poisson") && all(scaled %% 1 == 0)
  answer$loglik <- if (is_plain) as.numeric(logLik(fit)) else -objective_glm(d, o, answer)
  bread <- summary(fit, dispersion = 1)$cov.unscaled
  if (!o$robust) {
    answer <- c(answer, list(cov = phi * bread, df = if (o$family == "gamma" && o$free) df else Inf))
    if (o$small_sample) answer$corrected <- corrected_glm(d, o, answer, o$family == "gamma")
    return(answer)
  }
  scores <- residuals(fit, "working") * fit$weights * d$X
  is_simple <- is.null(d$cluster) && !o$frequency
  cov <- if (is_simple) sandwich::sandwich(fit) else bread %*% meat_of(scores, d, o) %*% bread
  if (o$small_sample) answer$corrected <- corrected_sandwich(
    scores, bread, fit$weights / scaled, if (is.null(d$w)) d else modifyList(d, list(w = scaled)), o, df)
  c(answer, list(cov = cov, df = Inf))
}

restart_glm <- function(d, o, ours) fit_glm(d, o, ours$coef, if (o$family == "negative_binomial") ours$dispersion)

# The root of the score, or zero where the counts vary no more than Poisson's.
likeliest_alpha <- function(y, mu, w) {
  if (sum(w * ((y - mu)^2 - y)) <= 0) return(0)
  # digamma(x) - log(x), by its series where the difference would lose its digits.
  rest <- function(x) ifelse(x < 100, digamma(x) - log(x), -1 / (2 * x) - 1 / (12 * x^2) + 1 / (120 * x^4) - 1 / (252 * x^6))
  score <- function(log_alpha) {
    size <- exp(-log_alpha)
    z <- (y - mu) / (size + mu)
    size^2 * sum(w * (z - log1p(z) - rest(y + size) + rest(size)))
  }
  exp(uniroot(score, c(-6, 1), extendInt = "downX", tol = 1e-14)$root)
}

# What a classical covariance is referred to in a small sample.
corrected_glm <- function(d, o, answer, pearson) {
  if (!o$free) return(referred_to_t(answer$cov, Inf))
  df <- observations(d, o) - ncol(d$X)
  referred_to_t(answer$cov, df, sqrt(1 + ((!pearson) + min(answer$dispersion, 1)) * ncol(d$X) / df))
}
