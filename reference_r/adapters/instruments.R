# Instrumental variables. d$Z holds the exogenous columns and the excluded instruments.

# Orthonormal columns that span the instruments, which is all that any estimate depends on.
instrument_basis <- function(Z) {
  if (has_intercept(Z)) Z[, -1] <- sweep(slopes(Z), 2, apply(slopes(Z), 2, median))
  qr.Q(qr(Z, tol = 0)) * sqrt(nrow(Z))
}

# Two-stage least squares.
fit_ivreg <- function(d, o) {
  X <- d$X
  Z <- instrument_basis(d$Z)
  y <- d$y - offset_of(d)
  w <- d$w
  fit <- recorded("AER::ivreg", quote(y ~ 0 + X | 0 + Z), weights = if (!is.null(w)) quote(w))
  answer <- list(coef = coef(fit), converged = TRUE, call = attr(fit, "text"))
  if (anyNA(answer$coef)) return(answer)

  # ivreg takes every weight as a precision, so frequencies need their own degrees of freedom.
  n <- observations(d, o)
  df <- n - ncol(X)
  scale <- fit$sigma * sqrt(fit$df.residual / df)
  if (o$exact) return(c(answer, list(scale = scale)))
  bread <- fit$cov.unscaled
  scores <- sandwich::estfun(fit)
  cov <- if (!o$robust) scale^2 * bread
    else if (!is.null(d$cluster)) clustered_lm(fit, d)
    else if (o$frequency) n / df * bread %*% meat_of(scores, d, o) %*% bread
    else sandwich::sandwich(fit, adjust = TRUE)
  if (o$small_sample) {
    precise <- !is.null(w) && !o$frequency && !o$sampled
    second <- modifyList(d, list(X = model.matrix(fit, component = "projected"), w = if (!precise) w))
    answer$corrected <- if (!o$robust) referred_to_t(cov, df)
      else corrected_sandwich(scores, bread, if (precise) w else 1, second, o, df)
  }
  c(answer, list(scale = scale, cov = cov, df = test_df(d, df)))
}

# The same on what the absorbed effects leave of every column.
fit_absorbed_ivreg <- function(d, o) {
  w <- weights_of(d)
  X <- absorbed_within(d, w, d$X)
  Z <- instrument_basis(absorbed_within(d, w, d$Z))
  y <- drop(absorbed_within(d, w, d$y - offset_of(d)))
  fit <- recorded("AER::ivreg", quote(y ~ 0 + X | 0 + Z), weights = quote(w))
  answer <- list(coef = coef(fit), converged = TRUE, call = attr(fit, "text"))
  if (anyNA(answer$coef)) return(answer)
  c(answer, absorbed_linear(d, o, model.matrix(fit, component = "projected"), fit$residuals))
}

# A robust fit at our root b. d$X is (w, h), d$v the first stages' residuals, and the response
# y - v'b, so that h has the coefficients b only if it has no part in the fit of y - x'b. The bread
# of the pooled `adapter` then takes (w, x) for its second factor. d$second is d$X before rescaling.
instrumented <- function(adapter) function(d, o, ...) {
  answer <- adapter(d, o, ...)
  if (is.null(answer$cov)) return(answer)
  plain <- whitened(d)
  X <- plain$X
  v <- d$v * sqrt(if (is.null(d$precision)) 1 else d$precision)
  u <- residuals_at(plain, answer$coef) / answer$scale
  slope <- weights_of(d) * robustbase_psi(o$psi, o$constants)(u, 1)
  selection <- qr.coef(qr(d$second, tol = 0), d$X)[o$endogenous, , drop = FALSE]
  unit <- sqrt(colSums(X^2))
  scaled <- t(t(X) / unit)
  pull <- solve(crossprod(scaled, slope * scaled), crossprod(scaled, slope * v)) / unit
  J <- diag(ncol(X)) - pull %*% solve(diag(ncol(v)) + selection %*% pull, selection)
  answer$cov <- J %*% answer$cov %*% t(J)
  if (!is.null(corrected <- answer$corrected)) {
    answer$corrected$cov <- J %*% corrected$cov %*% t(J)
    answer$corrected$df <- function(gradient) corrected$df(drop(gradient %*% J))
  }
  answer
}

# The joint likelihood of a Tobit and of its endogenous columns d$x = Z pi + v, in which the latent
# response is X b + v a + e. The parameters are b, a, the log scale of e, pi, and the entries of the
# inverse covariance of v.
joint_likelihood <- function(d, o) {
  Z <- instrument_basis(d$Z)
  w <- weights_of(d)
  p <- ncol(d$X)
  k <- ncol(d$x)
  pairs <- which(upper.tri(diag(k), diag = TRUE), arr.ind = TRUE)
  entries <- lapply(seq_len(nrow(pairs)), function(j) replace(matrix(0, k, k), rbind(pairs[j, ], rev(pairs[j, ])), 1))
  sizes <- c(b = p, a = k, s = 1, pi = ncol(Z) * k, omega = length(entries))
  at <- split(seq_len(sum(sizes)), rep(factor(names(sizes), names(sizes)), sizes))
  unpack <- function(theta) {
    v <- d$x - Z %*% matrix(theta[at$pi], ncol = k)
    list(v = v, a = theta[at$a], coef = theta[c(at$b, at$a)], sigma = exp(theta[at$s]),
         omega = Reduce(`+`, Map(`*`, theta[at$omega], entries)), d = modifyList(d, list(X = cbind(d$X, v))))
  }
  value <- function(theta) with(unpack(theta), {
    root <- tryCatch(chol(omega), error = function(e) NULL)
    if (is.null(root)) return(-Inf)
    sum(w * (row_terms(d, o, coef, sigma)() + rowSums(dnorm(v %*% t(root), log = TRUE)) + sum(log(diag(root)))))
  })
  derivatives <- function(theta) with(unpack(theta), {
    rows <- w * numerical_derivatives(d, o, coef, sigma)
    covariance <- chol2inv(chol(omega))
    by_z <- function(A) do.call(cbind, lapply(seq_len(k), function(j) A[, j] * Z))
    # The derivatives of the index over sigma, and of the log scale.
    index <- cbind(d$X, 0, -t(a) %x% Z, matrix(0, nrow(Z), length(entries))) / sigma
    stretch <- replace(0 * index, col(index) == at$s, 1)
    scores <- rows[, 1] * index + rows[, 3] * stretch
    scores[, at$pi] <- scores[, at$pi] + w * by_z(v %*% omega)
    scores[, at$omega] <- w * sapply(entries, function(E) sum(E * covariance) - rowSums(v %*% E * v)) / 2
    cross <- crossprod(index, rows[, 5] * stretch)
    cross[at$pi, at$a] <- cross[at$pi, at$a] - diag(k) %x% crossprod(Z, rows[, 1]) / sigma
    cross[at$pi, at$omega] <- sapply(entries, function(E) crossprod(Z, w * v %*% E))
    hessian <- crossprod(index, rows[, 2] * index) + crossprod(stretch, rows[, 4] * stretch) + cross + t(cross)
    hessian[at$pi, at$pi] <- hessian[at$pi, at$pi] - omega %x% crossprod(Z, w * Z)
    hessian[at$omega, at$omega] <- -sum(w) / 2 * crossprod(
      sapply(entries, function(E) E %*% covariance), sapply(entries, function(E) covariance %*% E))
    # The gradient of the log of the structural scale.
    moved <- drop(covariance %*% a)
    variance <- sigma^2 + sum(a * moved)
    gradient <- c(numeric(p), moved, sigma^2, numeric(length(at$pi)),
                  -sapply(entries, function(E) sum(moved * E %*% moved)) / 2) / variance
    list(scores = scores, information = -hessian, working = pmax(-rows[, 2], 0) / w,
         scale = sqrt(variance), shown = rbind(diag(length(theta))[at$b, , drop = FALSE], gradient))
  })
  list(Z = Z, pairs = pairs, value = value, derivatives = derivatives)
}

# From the control function of Smith and Blundell (1986), or from given coefficients.
fit_joint_likelihood <- function(d, o, ours = NULL) {
  joint <- joint_likelihood(d, o)
  w <- weights_of(d)
  p <- ncol(d$X)
  first <- lm.wfit(joint$Z, d$x, w)
  v <- as.matrix(first$residuals)
  tobit <- function(X, offset = d$offset, small_sample = FALSE) fit_likelihood(
    modifyList(d, list(X = X, offset = offset)), modifyList(o, list(robust = FALSE, small_sample = small_sample)))
  start <- if (is.null(ours)) tobit(cbind(d$X, v)) else tobit(v, offset_of(d) + drop(d$X %*% ours$coef))
  omega <- chol2inv(chol(crossprod(v, w * v) / sum(w)))
  theta <- c(ours$coef, start$coef, start$scale_coef, first$coefficients, omega[joint$pairs])
  size <- Inf
  for (iteration in 1:200) {
    last_size <- size
    here <- joint$derivatives(theta)
    inverse <- inverse_of(here$information)
    step <- drop(inverse %*% colSums(here$scores))
    size <- sqrt(sum(step * colSums(here$scores)) / sum(w))
    if (size < 1e-13 || (size < 1e-7 && size > last_size / 2)) break
    if (size > 1e-5) while (!isTRUE(joint$value(theta + step) >= joint$value(theta))) step <- step / 2
    theta <- theta + step
  }
  bread <- here$shown %*% inverse
  cov <- if (o$robust) meat_of(here$scores %*% t(bread), d, o) else bread %*% t(here$shown)
  answer <- list(coef = theta[1:p], scale = here$scale, spread = here$scale, cov = cov, df = Inf,
                 loglik = joint$value(theta), converged = size < 1e-7,
                 call = "Newton's method on the joint log-likelihood")
  if (!o$small_sample) return(answer)
  if (!o$robust) {
    # The degrees of freedom are those of the Tobit on all the instruments and v.
    answer$corrected <- modifyList(tobit(cbind(joint$Z, v), small_sample = TRUE)$corrected, list(cov = cov))
    return(answer)
  }
  # The leverages are those of the second stage's columns.
  second <- modifyList(d, list(X = as.matrix(lm.wfit(joint$Z, d$X, w)$fitted.values)))
  information <- diag(p + 1)
  information[1:p, 1:p] <- crossprod(second$X, w * here$working * second$X)
  answer$corrected <- corrected_sandwich(here$scores %*% t(bread) %*% information, inverse_of(information),
                                         here$working, second, o, observations(d, o) - p)
  answer
}
