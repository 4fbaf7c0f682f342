# Fits with infinite coefficients. d$full is the design matrix with all its columns, and d$X holds
# those that the remaining rows determine. o$direction is said to move the separated rows alone.

# `assess` a fit of the rows that the direction leaves where they are, and add the log-likelihood of
# all rows far along it. Censored rows cannot raise a likelihood, so if the two are equal, that is
# the supremum.
on_remaining_rows <- function(assess, d, o) {
  moves <- drop(d$full %*% o$direction)
  moves[abs(moves) <= 1e-9 * abs(d$full) %*% abs(o$direction)] <- 0
  answer <- assess(lapply(d, subset, moves == 0))
  if (is.null(answer[["scale"]])) return(answer)
  d$offset <- offset_of(d) + 1e50 * answer[["scale"]] * moves
  objective <- if (is.null(d$unit)) objective_likelihood else objective_random_intercept
  c(answer, list(far_loglik = -objective(d, o, answer)))
}
