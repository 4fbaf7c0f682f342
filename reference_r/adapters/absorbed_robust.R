# The M equations for slopes and absorbed effects together, at the scale o$scale. d$start and
# d$solution are the residuals of our start and of our answer, and d$kept is 0 for a bad leverage
# point. d$w holds case weights only.

fit_absorbed_m <- function(d, o) iterate_absorbed_m(d, o, d$start)

restart_absorbed_m <- function(d, o, ours) iterate_absorbed_m(d, o, d$solution)

# Reweighted least squares with dummies, which Newton's method finishes.
iterate_absorbed_m <- function(d, o, residuals) {
  psi <- function(u, deriv = 0) robustbase::Mpsi(u, o$constants, o$psi, deriv)
  secant <- function(u) robustbase::Mwgt(u, o$constants, o$psi)
  root <- sqrt(if (is.null(d$precision)) 1 else d$precision)
  v <- weights_of(d) * d$kept
  loss <- function(u) sum(v * psi(u, -1))
  moved <- function(u, curvature) {
    w <- v * root^2 * curvature
    regression <- on_dummies(d, w)
    X <- d$X - regression$fitted(w * d$X)
    score <- v * root * psi(u)
    u - root * drop(regression$fitted(score) + X %*% solve(crossprod(X, w * X), crossprod(X, score), tol = 0))
  }
  u <- root * residuals / o$scale
  change <- Inf
  for (iteration in 1:2000) {
    newton <- if (change < 1e-2) tryCatch(moved(u, psi(u, 1) + 1e-3 * secant(u)), condition = function(e) NA)
    is_good <- length(newton) && isTRUE(max(abs(newton - u)[v * secant(u) > 0]) < 0.1 && loss(newton) < loss(u) * (1 + 1e-14))
    last <- psi(u)
    u <- if (is_good) newton else moved(u, secant(u))
    if ((change <- max(abs(psi(u) - last)[v > 0])) < 1e-12) break
  }
  within <- absorbed_within(d, 1, cbind(d$y - offset_of(d) - o$scale * u / root, d$X))
  # Huber's effects need not be unique, so his leverages do not depend on the residuals.
  working <- d$kept * root^2 * (if (o$psi == "huber") 1 else secant(u))
  X <- absorbed_within(d, weights_of(d) * working, d$X)
  slopes <- v * root^2 * psi(u, 1)
  bread <- o$scale * solve(crossprod(Z <- absorbed_within(d, slopes, X), slopes * Z), tol = 0)
  found <- absorbed_sandwich(d, o, X, bread, d$kept * root * psi(u), working)
  df <- observations(d, o) - absorbed_rank(d) - ncol(X)
  if (is.null(d$cluster)) found$cov <- found$cov * observations(d, o) / df
  c(found, list(coef = qr.coef(qr(within[, -1, drop = FALSE], tol = 0), within[, 1]), scale = o$scale, spread = o$scale,
                rho = loss(u), df = test_df(d, df), converged = change < 1e-10,
                call = paste("reweighted least squares with dummies and the", o$psi, "psi")))
}
