# stats::lm, with the sandwich package's covariances.

fit_lm <- function(d, o) {
  x <- slopes(d$X)
  y <- d$y - offset_of(d)
  w <- d$w
  fit <- recorded("lm", model_formula("y", d$X), weights = if (!is.null(w)) quote(w))
  answer <- list(coef = coef(fit), converged = TRUE, call = attr(fit, "text"))
  if (anyNA(answer$coef)) return(answer)

  # lm takes every weight as a precision, so frequencies need their own degrees of freedom.
  n <- observations(d, o)
  df <- n - ncol(d$X)
  scale <- sqrt(deviance(fit) / df)
  if (o$exact) return(c(answer, list(scale = scale)))
  bread <- summary(fit)$cov.unscaled
  cov <- if (!o$robust) scale^2 * bread
    else if (!is.null(d$cluster)) clustered_lm(fit, d)
    else if (o$frequency) n / df * bread %*% meat_of(sandwich::estfun(fit), d, o) %*% bread
    else sandwich::vcovHC(fit, type = "HC1")
  if (o$small_sample)
    answer$corrected <- if (o$robust) corrected_lm(fit, d, o, df) else referred_to_t(cov, df)
  c(answer, list(scale = scale, cov = cov, rsquared = summary(fit)$r.squared, df = test_df(d, df)))
}

clustered_lm <- function(fit, d) {
  by <- function(ways) sandwich::vcovCL(fit, list2DF(ways), type = "HC0", cadjust = TRUE)
  if (is.null(d$crossed)) return(by(d["cluster"]))
  both <- by(d[c("cluster", "crossed")])
  positive_part(both, both + 2 * by(ways_of(d)["cell"]))
}

# vcovCL forms a matrix with a row and a column for each row of a cluster.
most_cluster_rows <- 500

# sandwich's own HC2 where it has ours. It has no degrees of freedom, frequencies or pooling, and
# no rule for a saturated unit.
corrected_lm <- function(fit, d, o, df) {
  precise <- !is.null(d$w) && !o$frequency && !o$sampled
  corrected <- corrected_sandwich(
    sandwich::estfun(fit), summary(fit)$cov.unscaled, if (precise) d$w else 1,
    if (precise) modifyList(d, list(w = NULL)) else d, o, df)
  if (o$frequency || corrected$saturated) return(corrected)
  sizes <- table(d$cluster)
  cov <- if (is.null(d$cluster)) recorded("sandwich::vcovHC", quote(fit), type = "HC2")
    else if (is.null(d$crossed) && is.null(d$w) && length(sizes) <= few_clusters && max(sizes) <= most_cluster_rows)
      recorded("sandwich::vcovCL", quote(fit), quote(d$cluster), type = "HC2")
  if (is.null(cov)) corrected else modifyList(corrected, list(cov = cov, call = attr(cov, "text")))
}
