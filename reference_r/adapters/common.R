# Shared by the adapters.
#
# `d` holds the data: the design matrix X, the response (y, or the bounds lower and upper), and
# where they apply offset, cluster, crossed (a second way of clustering) and w (weights). `o` holds
# the options. An answer is a list with coef and, where they apply, scale, cov, corrected (see
# small_sample.R) and others. Each adapter defines some of
#   fit_NAME(d, o)                R's own answer, found without any help from ours;
#   objective_NAME(d, o, answer)  the criterion at any answer, smaller being better;
#   restart_NAME(d, o, ours)      R's answer when its iteration starts from ours. It must not
#                                 end at ours unless that is a solution;
#   refusal_NAME(d, o, answer, ours)  why our estimator would refuse R's answer, if it would.

has_intercept <- function(X) all(X[, 1] == 1)

slopes <- function(X) if (has_intercept(X)) X[, -1, drop = FALSE] else X

# R's functions treat an intercept specially, so it goes in the formula and not in the matrix.
model_formula <- function(response, X, extra = character()) {
  terms <- c(if (ncol(slopes(X)) > 0) "x" else "1", extra)
  reformulate(terms, str2lang(response), has_intercept(X), env = parent.frame())
}

weights_of <- function(d) if (is.null(d$w)) rep(1, nrow(d$X)) else d$w

offset_of <- function(d) if (is.null(d$offset)) numeric(nrow(d$X)) else d$offset

residuals_at <- function(d, coef) drop(d$y - offset_of(d) - d$X %*% coef)

# Precision weights multiply each row by their root, which leaves an unweighted regression.
whitened <- function(d) {
  root <- sqrt(if (is.null(d$precision)) 1 else d$precision)
  modifyList(d, list(X = root * d$X, y = root * (d$y - offset_of(d)), offset = NULL,
                     precision = NULL, rounding = if (!is.null(d$rounding)) root * d$rounding))
}

# The coefficients that an objective judges: those of the initial fit, where there is one.
searched <- function(answer) if (is.null(answer$initial_coef)) answer$coef else answer$initial_coef

# Call `name`, such as "MASS::rlm", on arguments written as R code, and keep the call as text.
# Arguments that are NULL are left out, so that the text is what a person would have typed.
recorded <- function(name, ..., where = parent.frame()) {
  call <- as.call(c(str2lang(name), Filter(Negate(is.null), list(...))))
  structure(eval(call, where), text = deparse1(call))
}

# Each row's cluster or, with two ways, its two clusters and the cell in which they meet.
ways_of <- function(d) {
  if (is.null(d$crossed)) return(list(cluster = d$cluster))
  list(cluster = d$cluster, crossed = d$crossed, cell = d$cluster + (max(d$cluster) + 1) * d$crossed)
}

# A without its negative eigenvalues, which are taken relative to `metric`. No score is scaled up
# as if it were smaller than its `least`.
positive_part <- function(A, metric, least = 0) {
  size <- pmax(sqrt(diag(metric)), least)
  size <- size + (size == 0)
  parts <- eigen(metric / outer(size, size), symmetric = TRUE)
  kept <- parts$values > 1e-13 * parts$values[1]
  power <- function(k) t(t(parts$vectors[, kept, drop = FALSE]) * parts$values[kept]^k)
  inner <- eigen(crossprod(power(-0.5) / size, A %*% (power(-0.5) / size)), symmetric = TRUE)
  axes <- size * power(0.5) %*% inner$vectors
  axes %*% (pmax(inner$values, 0) * t(axes))
}

# Scores that are multiples of the columns of X may be only rounding error in some of them.
least_sizes <- function(scores, X) {
  if (is.null(X)) return(0)
  unit <- apply(abs(X), 2, function(x) median(x[x > 0]))
  squares <- function(A) colSums((t(A) / unit)^2)
  multiples <- squares(scores[, seq_along(unit), drop = FALSE]) / squares(X)
  c(1e-4 * unit * sqrt(sum(multiples, na.rm = TRUE)), rep(0, ncol(scores) - ncol(X)))
}

# Sum of the outer products of row scores, each already weighted. A frequency weight stands for
# that many independent rows; any other weight multiplies one row's score.
meat_of <- function(scores, d, o, X = NULL) {
  if (!is.null(d$cluster)) {
    meats <- lapply(ways_of(d), function(way) crossprod(rowsum(scores, way)) / (1 - 1 / length(unique(way))))
    if (is.null(d$crossed)) return(meats$cluster)
    return(with(meats, positive_part(cluster + crossed - cell, cluster + crossed + cell, least_sizes(scores, X))))
  }
  crossprod(if (isTRUE(o$frequency)) scores / sqrt(weights_of(d)) else scores)
}

# The size of a residual, leaving out those that are zero but for rounding.
spread_of <- function(d, answer) {
  r <- abs(residuals_at(d, answer$coef))
  r <- r[r > 1e-14 * (abs(d$y) + abs(d$X) %*% abs(answer$coef))]
  if (length(r)) median(r)
}

# How far rounding can move each fitted value: that of its terms, and of a typical response.
# Rescaled data carry the rounding of the data that they came from.
rounding_of <- function(d, coef) {
  if (!is.null(d$rounding)) return(d$rounding)
  typical <- if (any(d$y != 0)) median(abs(d$y[d$y != 0])) else 0
  terms <- drop(abs(d$X) %*% ifelse(is.finite(coef), abs(coef), 0)) + abs(offset_of(d))
  64 * .Machine$double.eps * (terms + typical)
}

# The residuals, with zero for those that are only rounding error.
exact_residuals <- function(d, coef) {
  r <- residuals_at(d, coef)
  r * (abs(r) > rounding_of(d, coef))
}

# The weighted median of what is left of x without the weight `skipped` of its smallest values.
upper_median <- function(x, w, skipped = 0) {
  sorted <- order(x)
  middle <- (sum(w) + skipped) / 2 * (1 + c(-1e-13, 1e-13))
  mean(x[sorted][pmin(findInterval(middle, cumsum(w[sorted])) + 1, length(x))])
}

# The number of observations, of which a frequency weight makes several.
observations <- function(d, o) if (o$frequency) sum(weights_of(d)) else nrow(d$X)

# The standard errors, two-sided p-values and 95% limits that follow from a covariance.
t_tests <- function(coef, cov, df, stretch = 1) {
  errors <- sqrt(pmax(diag(cov), 0))
  se <- errors[seq_along(coef)]
  reach <- qt(0.975, df) * stretch * se
  list(cov = cov, df = df, se = se, scale_se = errors[-seq_along(coef)], conf_low = coef - reach,
       conf_high = coef + reach, p = 2 * pt(-abs(coef / se / stretch), df))
}

# Make a fit from a fixed seed, and add its tests and the objective at both answers.
assessed <- function(fit, objective, d, o, ours, refusal = NULL) {
  set.seed(1)
  answer <- Filter(Negate(is.null), fit)
  if (!is.null(answer$cov)) answer <- modifyList(answer, t_tests(answer$coef, answer$cov, answer$df))
  if (!is.null(corrected <- answer$corrected)) {
    df <- apply(diag(length(answer$coef)), 1, corrected$df)
    stretch <- corrected$stretch
    if (is.function(stretch)) stretch <- apply(diag(length(answer$coef)), 1, stretch)
    tests <- t_tests(answer$coef, corrected$cov, df, stretch)
    if (!is.null(corrected$tests)) tests <- modifyList(tests, corrected$tests(answer$coef, corrected$cov, df))
    answer[paste0("corrected_", names(tests))] <- tests
    answer$corrected <- NULL
    answer$call <- c(answer$call, corrected$call)
  }
  if (all(is.finite(c(answer$coef, answer$initial_coef)))) {
    if (is.null(answer$spread)) answer$spread <- spread_of(d, answer)
    if (!is.null(objective)) answer$objective <- objective(d, o, answer)
    if (!is.null(refusal)) answer$refused <- refusal(d, o, answer, ours)
  }
  if (!is.null(objective)) answer$our_objective <- objective(d, o, ours)
  packages <- c("AER", "MASS", "quantreg", "robustbase", "sandwich", "survival")
  loaded <- lapply(setNames(nm = intersect(packages, loadedNamespaces())), getNamespaceVersion)
  answer$versions <- c(R = format(getRversion()), loaded)
  answer
}

# The coefficients that make a column of ones: an intercept, or all the levels of a factor.
columns_of_one <- function(X) {
  if (has_intercept(X)) return(c(1, numeric(ncol(X) - 1)))
  coef <- round(qr.coef(qr(X, tol = 0), rep(1, nrow(X))))
  if (isTRUE(all(X %*% coef == 1))) coef
}

# Run `fit` on centred, orthonormal columns and a standardised response, and convert its answer
# back. Every estimator here is equivariant, so only R's rounding and stopping rules can change.
rescaled <- function(fit, d, o, ours = NULL) {
  X <- given <- d$X
  p <- ncol(X)
  rounding <- if (!is.null(ours)) rounding_of(d, ours$coef)
  # A very good fit keeps its digits only as a fit to our residuals.
  residuals <- if (!is.null(ours) && isTRUE(o$restart_on_residuals)) residuals_at(d, ours$coef)
  ones <- columns_of_one(X)
  centring <- diag(p)
  if (has_intercept(X) && p > 1) {
    centre <- c(0, apply(slopes(X), 2, median))
    X <- sweep(X, 2, centre)
    centring[1, ] <- centring[1, ] - centre
  }
  triangle <- qr.R(qr(X, tol = 0)) / sqrt(nrow(X))
  if (has_intercept(X)) triangle[1, ] <- c(1, numeric(p - 1))
  d$X <- t(forwardsolve(t(triangle), t(X)))
  basis <- centring %*% backsolve(triangle, diag(p))

  responses <- intersect(c("y", "lower", "upper", "left", "right"), names(d))
  shift <- 0
  unit <- 1
  if (!isTRUE(o$log)) {
    values <- unlist(d[intersect(responses, c("y", "lower", "upper"))])
    values <- values[is.finite(values)]
    distance <- abs(values - median(values))
    if (!is.null(ones)) shift <- median(values)
    if (any(distance > 0) && !isTRUE(o$keep_unit)) unit <- median(distance[distance > 0])
    for (name in responses) d[[name]] <- (d[[name]] - shift) / unit
    if (!is.null(d$offset)) d$offset <- d$offset / unit
    if (!is.null(o$fixed_scale)) o$fixed_scale <- o$fixed_scale / unit
  }
  origin <- if (shift == 0) 0 else shift * ones
  if (!is.null(residuals)) {
    # The new coefficients are near one, not zero, because R's stopping rules are relative.
    unit <- median(abs(residuals[residuals != 0]))
    d$response <- (residuals + drop(given %*% ours$coef)) / unit
    d$y <- residuals / unit + rowSums(d$X)
    d$offset <- NULL
    origin <- ours$coef - unit * rowSums(basis)
  }
  if (!is.null(rounding)) d$rounding <- rounding / unit
  constant <- if (!is.null(d$S)) qr.solve(d$S, rep(1, nrow(d$S)))

  convert <- function(answer, coefficients, factor) {
    for (name in grep("^(initial_)?coef$|_(below|above)$", names(answer), value = TRUE))
      answer[[name]] <- drop(coefficients(answer[[name]]))
    for (name in intersect(c("scale", "initial_scale", "spread", "sparsity"), names(answer)))
      answer[[name]] <- answer[[name]] * factor
    if (!is.null(answer$scale_coef))
      answer$scale_coef <- answer$scale_coef + constant * log(factor)
    answer
  }
  forward <- function(b) triangle %*% backsolve(centring, b - origin) / unit
  answer <- if (is.null(ours)) fit(d, o) else fit(d, o, convert(ours, forward, 1 / unit))
  answer <- convert(answer, function(b) unit * basis %*% b + origin, unit)

  in_units <- function(cov) {
    jacobian <- diag(nrow(cov))
    jacobian[1:p, 1:p] <- unit * basis
    jacobian %*% cov %*% t(jacobian)
  }
  if (!is.null(answer$cov)) answer$cov <- in_units(answer$cov)
  if (!is.null(corrected <- answer$corrected)) {
    answer$corrected$cov <- in_units(corrected$cov)
    answer$corrected$df <- function(gradient) corrected$df(drop(gradient %*% basis))
    if (is.function(corrected$stretch))
      answer$corrected$stretch <- function(gradient) corrected$stretch(drop(gradient %*% basis))
  }
  if (!is.null(answer$loglik))
    answer$loglik <- answer$loglik - sum(weights_of(d)[d$lower == d$upper]) * log(unit)
  answer
}

# Degrees of freedom of a t test, which with clusters come from their number.
test_df <- function(d, df) if (is.null(d$cluster)) df else min(lengths(lapply(ways_of(d), unique))) - 1
