# Fits with absorbed effects. d$levels has a column of codes, from 1, for each factor.
#
# With few levels the reference is lm or survreg with dummies. With many, the dummies are a sparse
# matrix, and the same regressions are solved by its Cholesky factor.

most_dummies <- 500
# These are the library's rules for which effects a cluster sandwich treats as columns.
joined_products <- 2e7
dominant_share <- 0.5

all_factors <- function(d) seq_len(ncol(d$levels))

sparse_dummies <- function(d, factors = all_factors(d))
  do.call(cbind, lapply(factors, function(k) Matrix::sparseMatrix(seq_len(nrow(d$levels)), d$levels[, k], x = 1)))

# The weighted regression on the dummies. A ridge stands in for dropping the redundant ones, and
# refinement removes its bias. `solve` takes sums over the levels to effects.
on_dummies <- function(d, w, factors = all_factors(d)) {
  D <- sparse_dummies(d, factors)
  A <- Matrix::crossprod(D, w * D)
  size <- sqrt(Matrix::diag(A) + (Matrix::diag(A) == 0))
  D <- D %*% Matrix::Diagonal(x = 1 / size)
  A <- Matrix::forceSymmetric(Matrix::crossprod(D, w * D))
  factor <- Matrix::Cholesky(A, LDL = TRUE, super = FALSE, Imult = 1e-12)
  pivots <- 1 / as.vector(Matrix::solve(factor, rep(1, ncol(D)), system = "D"))
  fitted <- function(weighted) {
    sums <- as.matrix(Matrix::crossprod(D, weighted))
    effects <- 0 * sums
    for (pass in 1:3) effects <- effects + as.matrix(Matrix::solve(factor, sums - A %*% effects))
    as.matrix(D %*% effects)
  }
  variances <- function() {
    half <- Matrix::solve(factor, Matrix::solve(factor, Matrix::t(D), system = "P"), system = "L")
    as.vector((1 / pivots) %*% half^2)
  }
  list(fitted = fitted, rank = sum(pivots > 1e-6), variances = variances)
}

# What the effects leave of some columns, with the weights w.
absorbed_within <- function(d, w, columns, factors = all_factors(d))
  as.matrix(columns) - on_dummies(d, w, factors)$fitted(w * as.matrix(columns))

absorbed_rank <- function(d, factors = all_factors(d)) if (length(factors)) on_dummies(d, 1, factors)$rank else 0

# The columns of X and an independent set of dummies, or NULL if they are too many.
with_dummies <- function(d) {
  if (sum(apply(d$levels, 2, max)) > most_dummies) return(NULL)
  D <- as.matrix(sparse_dummies(d))
  independent <- qr(D)
  cbind(d$X, D[, independent$pivot[seq_len(independent$rank)], drop = FALSE])
}

# The asymptotic `cov` and the `corrected` one of an estimate that solves sum w score x = 0, where X
# is what the effects leave of the columns with the weights w * working. A scale's scores come last
# in `bread`. d$w holds case weights only.
absorbed_sandwich <- function(d, o, X, bread, score, working, scale_score = NULL) {
  w <- weights_of(d)
  p <- ncol(X)
  n <- observations(d, o)
  rank <- absorbed_rank(d)
  cov <- bread %*% meat_of(w * cbind(score * X, scale_score), d, o) %*% t(bread)
  if (!o$small_sample) return(list(cov = cov))
  inflation <- 1
  if (is.null(d$cluster)) {
    own <- working * (if (o$sampled) w else 1)
    left <- 1 - own * rowSums((X %*% solve(crossprod(X, w * working * X))) * X)
    whole <- left - own * on_dummies(d, w * working)$variances()
    w <- w * ifelse(whole > 1 - saturated_share, sqrt(left / pmax(whole, 1e-300)), 1)
  } else {
    joined <- joined_effects(d, w * working, X)
    inflation <- (n - joined$rank) / (n - rank)
    X <- cbind(X, joined$columns)
    bread <- cbind(bread[, 1:p, drop = FALSE], matrix(0, nrow(bread), ncol(X) - p), bread[, -(1:p), drop = FALSE])
  }
  found <- corrected_sandwich(w * cbind(score * X, scale_score), bread, working,
                              modifyList(d, list(X = X)), o, n - rank - p)
  df <- function(gradient) found$df(c(gradient, numeric(ncol(X) - p)))
  list(cov = cov, corrected = list(cov = inflation * found$cov, df = df, stretch = 1))
}

# Effects that do not lie within clusters, as columns, with the rank of those and of the others.
joined_effects <- function(d, w, X) {
  ways <- Filter(Negate(is.null), list(d$cluster, d$crossed))
  lies_within <- function(levels, way) all(way == way[match(levels, levels)])
  nested <- Filter(function(k) any(sapply(ways, lies_within, levels = d$levels[, k])), all_factors(d))
  others <- setdiff(all_factors(d), nested)
  rank <- absorbed_rank(d, nested)
  if (!length(others)) return(list(rank = rank))
  D <- sparse_dummies(d, others)
  if (nrow(D) * ncol(D)^2 <= joined_products) {
    columns <- t(t(as.matrix(D)) / sqrt(pmax(Matrix::colSums(w * D), 1e-10)))
  } else {
    white <- X %*% solve(chol(crossprod(X, w * X)))
    dominated <- function(way) lapply(sort(unique(way))[rowsum(w * rowSums(white^2), way) > dominant_share], function(g) {
      shares <- eigen(crossprod(white, (way == g) * w * white), symmetric = TRUE)
      (way == g) * white %*% shares$vectors[, shares$values > dominant_share, drop = FALSE]
    })
    columns <- do.call(cbind, unlist(lapply(ways, dominated), recursive = FALSE))
    if (!length(columns)) return(list(rank = rank))
    columns <- columns - absorbed_within(d, w, columns)
  }
  if (length(nested)) columns <- absorbed_within(d, w, columns, nested)
  axes <- eigen(crossprod(columns, w * columns), symmetric = TRUE)
  kept <- axes$values > 1e-10
  list(columns = columns %*% axes$vectors[, kept, drop = FALSE], rank = rank + sum(kept))
}

# From the residuals of a linear fit with the projected columns X to its covariances.
absorbed_linear <- function(d, o, X, residuals) {
  w <- weights_of(d)
  n <- observations(d, o)
  df <- n - absorbed_rank(d) - ncol(X)
  scale <- sqrt(sum(w * residuals^2) / df)
  if (o$exact) return(list(scale = scale))
  bread <- chol2inv(qr.R(qr(sqrt(w) * X, tol = 0)))
  if (!o$robust) return(list(scale = scale, cov = scale^2 * bread, df = df,
                             corrected = if (o$small_sample) referred_to_t(scale^2 * bread, df)))
  precision <- if (o$frequency || o$sampled) 1 else w
  cases <- if (o$frequency || o$sampled) d else modifyList(d, list(w = NULL))
  found <- absorbed_sandwich(cases, o, X, bread, precision * residuals, precision)
  if (is.null(d$cluster)) found$cov <- found$cov * n / df
  c(found, list(scale = scale, df = test_df(d, df)))
}

fit_absorbed_lm <- function(d, o) {
  w <- weights_of(d)
  X <- absorbed_within(d, w, d$X)
  x <- with_dummies(d)
  y <- response <- d$y - offset_of(d)
  if (is.null(x)) {
    x <- X
    y <- drop(absorbed_within(d, w, y))
  }
  fit <- recorded("lm", y ~ 0 + x, weights = quote(w))
  answer <- list(coef = coef(fit)[seq_len(ncol(X))], converged = TRUE, call = attr(fit, "text"))
  if (anyNA(coef(fit))) return(modifyList(answer, list(converged = FALSE)))
  answer$rsquared <- 1 - deviance(fit) / sum(w * (response - weighted.mean(response, w))^2)
  c(answer, absorbed_linear(d, o, X, residuals(fit)))
}

# The equations of the slopes and the log scale at a point (coef, effects, sigma), where the effects
# are those of each row, and Newton's step from it. `lost` times log sigma is added to the likelihood.
absorbed_equations <- function(d, o, at, lost = 0, safe = FALSE) {
  w <- weights_of(d)
  own <- modifyList(d, list(offset = offset_of(d) + at$effects))
  rows <- numerical_derivatives(own, o, at$coef, at$sigma)
  working <- if (safe) pmax(-rows[, 2], 0.1) else -rows[, 2]
  free <- is.null(o$fixed_scale)
  # Steps are in b / sigma and 1 / sigma, in which the likelihood is concave.
  cross <- if (free) w * (rows[, 5] + rows[, 1])
  columns <- cbind(w * working * d$X, cross)
  regression <- on_dummies(d, w * working)
  taken <- regression$fitted(columns)
  X <- d$X - taken[, seq_len(ncol(d$X)), drop = FALSE]
  scale_score <- if (free) rows[, 3] + rows[, 1] * taken[, ncol(taken)]
  information <- crossprod(X, w * working * X)
  if (free) information <- rbind(cbind(information, crossprod(X, cross)), c(crossprod(cross, X),
    -sum(w * (rows[, 4] + rows[, 3])) - lost - sum(cross * taken[, ncol(taken)])))
  step <- solve(information, c(crossprod(X, w * rows[, 1]), if (free) -sum(w * scale_score) - lost), tol = 0)
  list(X = X, score = rows[, 1], scale_score = scale_score, working = working, information = information,
       step = step, moves = drop(regression$fitted(w * rows[, 1]) - taken %*% step), regression = regression)
}

absorbed_newton <- function(d, o, at, lost = 0) {
  value <- function(at) lost * log(at$sigma) + sum(weights_of(d) *
    row_terms(modifyList(d, list(offset = offset_of(d) + at$effects)), o, at$coef, at$sigma)())
  p <- ncol(d$X)
  tried <- function(found) {
    for (length in 2^-(0:6)) {
      precision <- 1 + length * c(found$step, 0)[p + 1]
      if (precision <= 0) next
      sigma <- at$sigma / precision
      moved <- list(coef = at$coef + sigma * length * found$step[1:p], sigma = sigma,
                    effects = at$effects + sigma * length * found$moves)
      if (isTRUE(value(moved) > value(at) - 1e-13 * (nrow(d$X) + abs(value(at))))) return(moved)
    }
  }
  for (iteration in 1:200) {
    found <- absorbed_equations(d, o, at, lost)
    change <- drop(d$X %*% found$step[1:p]) + found$moves
    size <- sqrt(weighted.mean(abs(found$working) * change^2, weights_of(d)) + sum(found$step[-(1:p)]^2))
    moved <- tried(found)
    if (is.null(moved)) moved <- tried(absorbed_equations(d, o, at, lost, safe = TRUE))
    if (is.null(moved)) break
    at <- moved
    if (size < 1e-8) break
  }
  c(at, list(loglik = value(at), converged = size < 1e-8, equations = absorbed_equations(d, o, at, lost)))
}

# Sigma corrected for short panels, by the manual's rules.
absorbed_scale <- function(d, o, at) {
  w <- weights_of(d)
  closed <- is.finite(transform_of(o)(d$lower)) & is.finite(d$upper)
  interval <- closed & d$lower < d$upper
  used <- function(counted) with(at$equations, sum(w * counted * working * regression$variances() * (if (o$sampled) w else 1)))
  if (!any(closed)) return(at$sigma)
  if (o$law != "extreme" && !(o$law == "gaussian" && any(interval)))
    return(at$sigma / sqrt(1 - used(closed) / sum(w * closed)))
  for (round in seq_len(if (any(interval)) 4 else 1)) {
    middle <- (transform_of(o)(d$lower) + transform_of(o)(d$upper)) / 2 - offset_of(d) - at$effects - drop(d$X %*% at$coef)
    exact <- if (o$law == "extreme") exp(middle / at$sigma) else 1
    counted <- ifelse(interval, pmin(at$equations$working / exact, 1), closed)
    at <- absorbed_newton(d, o, at[c("coef", "effects", "sigma")], used(counted))
  }
  at$sigma
}

# survreg with dummies, or least squares if they are too many, and from there Newton's method.
fit_absorbed_likelihood <- function(d, o) {
  w <- weights_of(d)
  location <- seq_len(ncol(d$X))
  y <- transform_of(o)(d$y) - offset_of(d)
  start <- lm.wfit(absorbed_within(d, w, d$X), drop(absorbed_within(d, w, y)), w)
  at <- list(coef = start$coefficients, effects = y - drop(d$X %*% start$coefficients) - start$residuals,
             sigma = if (is.null(o$fixed_scale)) sqrt(weighted.mean(start$residuals^2, w)) else o$fixed_scale)
  call <- NULL
  if (!is.null(X <- with_dummies(d))) {
    own <- tryCatch(error = function(e) NULL, suppressWarnings(fit_survreg(
      modifyList(d, list(X = X, cluster = NULL, crossed = NULL)), modifyList(o, list(robust = FALSE, small_sample = FALSE)))))
    if (isTRUE(own$converged) && all(is.finite(own$coef)) && isTRUE(own$scale > 0.01 * at$sigma)) {
      at <- list(coef = own$coef[location], effects = drop(X[, -location, drop = FALSE] %*% own$coef[-location]), sigma = own$scale)
      call <- own$call
    }
  }
  at <- absorbed_newton(d, o, at)
  scale <- if (isTRUE(o$correct_scale) && is.null(o$fixed_scale)) absorbed_scale(d, o, at) else at$sigma
  answer <- list(coef = at$coef, scale = scale, loglik = at$loglik, converged = at$converged, call = call, df = Inf)
  found <- at$equations
  slopes <- c(rep(at$sigma, ncol(d$X)), -1)[seq_len(nrow(found$information))]
  inverse <- solve(found$information, tol = 0) * outer(slopes, slopes)
  if (o$robust) return(c(answer, with(found, absorbed_sandwich(d, o, X, inverse, score / at$sigma, pmax(working, 0), scale_score))))
  df <- observations(d, o) - absorbed_rank(d) - ncol(d$X)
  c(answer, list(cov = inverse, corrected = if (o$small_sample)
    referred_to_t(inverse * (scale / at$sigma)^2, df, sqrt(1 + ncol(d$X) / df))))
}
