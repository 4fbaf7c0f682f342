# R's design matrix and the rows that it keeps, for a formula written by the conformance suite.

design_matrix <- function(formula, data) {
  frame <- model.frame(as.formula(formula), list2DF(data), drop.unused.levels = TRUE)
  X <- model.matrix(attr(frame, "terms"), frame)
  list(X = X, names = colnames(X), rows = as.integer(rownames(frame)) - 1,
       y = model.response(frame), offset = model.offset(frame))
}
