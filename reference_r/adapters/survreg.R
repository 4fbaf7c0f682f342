# survival::survreg, and AER::tobit, which is a front end to it.

survreg_control <- quote(survival::survreg.control(rel.tolerance = 1e-13, maxiter = 200))

fit_tobit <- function(d, o) {
  # tobit finds Surv and survreg only on the search path.
  suppressPackageStartupMessages(library(AER))
  y <- d$y
  left <- d$left
  right <- d$right
  call_survreg("AER::tobit", "y", d, o, left = quote(left), right = quote(right))
}

fit_survreg <- function(d, o) {
  suppressPackageStartupMessages(library(survival))
  lower <- replace(d$lower, d$lower == -Inf | (o$log & d$lower <= 0), NA)
  upper <- replace(d$upper, d$upper == Inf, NA)
  call_survreg("survival::survreg", 'Surv(lower, upper, type = "interval2")', d, o)
}

call_survreg <- function(name, response, d, o, ...) {
  variables <- list2env(parent = parent.frame(), list(
    x = slopes(d$X), shift = d$offset, w = d$w, group = d$cluster, stratum = d$stratum))
  terms <- c(if (!is.null(d$offset)) "offset(shift)", if (!is.null(d$stratum)) "strata(stratum)")
  formula <- model_formula(response, d$X, terms)
  environment(formula) <- variables
  # survreg's scores have a wrong sign on interval rows, and it takes no weight as a frequency.
  intervals <- any(d$lower < d$upper & is.finite(d$upper) & d$lower > (if (o$log) 0 else -Inf))
  own_sandwich <- o$robust && !intervals && is.null(d$crossed) && (!o$frequency || !is.null(d$cluster))
  fit <- recorded(name, formula, ..., weights = if (!is.null(d$w)) quote(w), dist = o$dist,
                  parms = o$df, scale = o$fixed_scale, robust = if (own_sandwich) TRUE,
                  cluster = if (!is.null(d$cluster) && own_sandwich) quote(group),
                  control = survreg_control, where = variables)
  answer <- list(coef = coef(fit), loglik = fit$loglik[2], converged = fit$iter[1] < 200,
                 call = attr(fit, "text"))
  if (anyNA(answer$coef)) return(answer)

  # From survreg's log scale for each stratum to the coefficients of the log-scale model.
  jacobian <- diag(nrow(fit$var))
  if (is.null(o$fixed_scale)) {
    first <- if (is.null(d$stratum)) 1 else match(sort(unique(d$stratum)), d$stratum)
    to_model <- solve(d$S[first, , drop = FALSE])
    answer$scale_coef <- drop(to_model %*% log(fit$scale))
    jacobian[-seq_len(ncol(d$X)), -seq_len(ncol(d$X))] <- to_model
  }
  cov <- jacobian %*% fit$var %*% t(jacobian)
  if (o$small_sample) {
    inverse <- if (own_sandwich) jacobian %*% fit$naive.var %*% t(jacobian) else cov
    answer$corrected <- corrected_likelihood(d, o, answer, inverse)
  }
  if (own_sandwich && !is.null(d$cluster)) {
    groups <- length(unique(d$cluster))
    cov <- cov * groups / (groups - 1)
  } else if (o$robust && !own_sandwich) {
    scores <- likelihood_derivatives(d, o, answer$coef, scales_of(d, o, answer))$scores
    cov <- cov %*% meat_of(scores, d, o, d$X) %*% cov
  }
  with_scale(d, o, c(answer, list(cov = cov)))
}
