# Small-sample corrections: HC2 and CR2 sandwiches, with the degrees of freedom of Bell and
# McCaffrey (2002). An adapter gives its answer a `corrected` list of cov, df and stretch, where df
# is a function of a gradient in the coefficients. If its p-values and limits are not those of t, it
# adds `tests`, a function of the coefficients and their covariance.

# A unit (a row or a cluster) is saturated in a direction in which it has more of the information.
saturated_share <- 0.999
# Units of less leverage are pooled, unless they are clusters and there are only a few.
influential_row <- 0.00997
influential_cluster <- 0.02993
few_clusters <- 100
# A row whose leverage times the number of observations is less does not count as a unit.
negligible_row <- 1e-6
# Beyond this many units times columns squared, pairs of units are replaced by their bound.
most_products <- 1e6

# A covariance whose statistics, divided by `stretch`, are referred to t on `df`.
referred_to_t <- function(cov, df, stretch = 1) list(cov = cov, df = function(gradient) df, stretch = stretch)

# `scores` are weighted, and their first columns are multiples of x. Leverage is a share of the
# information sum w working x x'. No quantity has more degrees of freedom than `df`.
corrected_sandwich <- function(scores, bread, working, d, o, df) {
  location <- seq_len(ncol(d$X))
  Z <- sqrt(weights_of(d) * working) * d$X
  root <- qr.R(qr(Z, tol = 0))
  whiten <- function(A) t(forwardsolve(t(root), t(A)))
  Z <- whiten(Z)
  scores[, location] <- whiten(scores[, location, drop = FALSE])
  bread[, location] <- bread[, location, drop = FALSE] %*% t(root)

  ways <- if (is.null(d$cluster)) list(row_units(scores, Z, d, o))
    else lapply(ways_of(d), cluster_units, scores, Z, d, o)
  meats <- lapply(ways, filled_meat)
  meat <- meats[[1]]
  if (length(ways) > 1) {
    # Each way may add to the variance of the cells, but not take from it.
    added <- function(way) positive_part(way - meats$cell, way + meats$cell)
    meat <- meats$cell + added(meats$cluster) + added(meats$crossed)
    ways$cell <- NULL
  }
  df_of <- function(gradient) min(test_df(d, df), sapply(ways, bell_mccaffrey, drop(whiten(t(gradient)))))
  list(cov = bread %*% meat %*% t(bread), df = df_of, stretch = 1,
       saturated = saturated_directions(ways[[1]]) > 0)
}

# 1 / sqrt(1 - share), but nothing from a saturated direction.
leverage_factor <- function(share) (share <= saturated_share) / sqrt(1 - pmin(share, saturated_share))

# Each of the next two gives the corrected meat and, for every unit, its leverage, its sampling
# weight and how often it is repeated. An influential unit has the eigenvalues (d^2) and vectors (v)
# of its share of the information too.
row_units <- function(scores, Z, d, o) {
  repeats <- if (o$frequency) weights_of(d) else rep(1, nrow(Z))
  Z <- Z / sqrt(repeats)
  h <- rowSums(Z^2)
  influential <- which(h > influential_row)
  list(meat = crossprod(scores * leverage_factor(h) / sqrt(repeats)), p = ncol(Z), leverage = h,
       weight = weights_of(d) / repeats, repeats = repeats * (h * sum(repeats) > negligible_row), influential = influential,
       shares = lapply(influential, function(i) svd(Z[i, , drop = FALSE], nu = 0)))
}

cluster_units <- function(cluster, scores, Z, d, o) {
  location <- seq_len(ncol(Z))
  rows <- split(seq_along(cluster), match(cluster, sort(unique(cluster))))
  h <- rowSums(Z^2)
  leverage <- drop(rowsum(h, cluster))
  least <- if (length(rows) > few_clusters) influential_cluster else 0
  large <- leverage > least
  bound <- replace(leverage, large, vapply(rows[large], function(i) norm(crossprod(Z[i, , drop = FALSE]), "F"), 0))
  influential <- which(bound > least)
  shares <- lapply(rows[influential], function(i) svd(Z[i, , drop = FALSE], nu = 0))
  # A pooled cluster is corrected by that bound, and a scale's score by the mean eigenvalue.
  typical <- replace(bound, influential, leverage[influential] / ncol(Z))
  totals <- rowsum(scores, cluster)
  corrected <- totals / sqrt(1 - pmin(typical, 0.5))
  for (k in seq_along(influential)) {
    total <- totals[influential[k], location]
    corrected[influential[k], location] <- total +
      with(shares[[k]], v %*% ((leverage_factor(d^2) - 1) * crossprod(v, total)))
  }
  weight <- if (o$frequency) 1 else drop(rowsum(h * weights_of(d), cluster)) / pmax(leverage, 1e-300)
  list(meat = crossprod(corrected), p = ncol(Z), leverage = leverage, weight = rep_len(weight, length(rows)),
       repeats = rep(1, length(rows)), influential = influential, shares = shares)
}

# The sum over the influential units of their shares, with `f` applied to the eigenvalues.
summed_shares <- function(units, f) {
  total <- matrix(0, units$p, units$p)
  for (k in seq_along(units$shares))
    total <- total + units$repeats[units$influential[k]] * with(units$shares[[k]], v %*% (f(d^2) * t(v)))
  total
}

saturated_directions <- function(units) sum(unlist(lapply(units$shares, `[[`, "d"))^2 > saturated_share)

# Saturated directions are given the mean variance of the others.
filled_meat <- function(units) {
  location <- seq_len(units$p)
  variance <- sum(diag(units$meat)[location]) / max(units$p - saturated_directions(units), 1)
  units$meat[location, location] <- units$meat[location, location] +
    variance * summed_shares(units, function(share) share * (share > saturated_share))
  units$meat
}

# (tr G)^2 / tr G^2, where G is the covariance of the units' corrected scores for one whitened
# `gradient` c, at errors of equal variance. With S = c'Kc and b = K (I - K)^(-1/2) c, G has S on its
# diagonal and -b_g'b_h off it. The pooled units count as one chi-square.
bell_mccaffrey <- function(units, gradient) {
  at <- units$influential
  repeats <- units$repeats[at]
  times <- function(f) vapply(units$shares, function(share)
    drop(share$v %*% (f(share$d^2) * crossprod(share$v, gradient))), gradient)
  S <- units$weight[at] * drop(gradient %*% matrix(times(identity), units$p))
  b <- sqrt(units$weight[at]) * t(matrix(times(function(share) share * leverage_factor(share)), units$p))
  V <- rowSums(b^2)
  squares <- if (sum(repeats) * units$p^2 > most_products) sum(repeats * S * (S + V))
    else sum(repeats * (S^2 - V^2)) + sum(crossprod(sqrt(repeats) * b)^2)

  others <- replace(units$repeats, at, 0)
  leverage <- sum(others * units$leverage)
  pooled <- sum(gradient * (gradient - summed_shares(units, identity) %*% gradient))
  if (leverage > 1e-9) pooled <- pooled * weighted.mean(units$weight, others * units$leverage)
  pooled_df <- max(sum(others) - min(leverage, influential_cluster * sum(others)), 1)
  max((sum(repeats * S) + pooled)^2 / (squares + pooled^2 / pooled_df), 1)
}
