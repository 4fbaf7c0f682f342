# R's design matrix and the rows that it keeps, for a formula written by the conformance suite.

design_matrix <- function(formula, data) {
  frame <- model.frame(as.formula(formula), list2DF(data), drop.unused.levels = TRUE)
  X <- model.matrix(attr(frame, "terms"), frame)
  list(X = X, names = colnames(X), rows = as.integer(rownames(frame)) - 1,
       y = model.response(frame), offset = model.offset(frame))
}

# The same for data whose columns a and b are logical and whose column o is an ordered factor.
# `undefined` says whether a value is infinite, or is missing although its row is complete.
typed_design <- function(formula, data) {
  data <- list2DF(data)
  data[] <- lapply(data, function(v) if (is.double(v)) replace(v, is.nan(v), NA) else v)
  data[c("a", "b")] <- lapply(data[c("a", "b")], as.logical)
  data$o <- ordered(data$o, 1:4, c("low", "unused", "mid", "high"))
  previous <- options(contrasts = c("contr.treatment", "contr.treatment"))
  on.exit(options(previous))
  formula <- as.formula(formula, env = asNamespace("splines"))
  whole <- suppressWarnings(model.frame(formula, data, na.action = na.pass))
  undefined <- any(mapply(function(values, expression) {
    any(is.infinite(values), is.na(values) & complete.cases(data[intersect(all.vars(expression), names(data))]))
  }, whole, as.list(attr(terms(whole), "variables"))[-1]))
  frame <- suppressWarnings(model.frame(formula, data, drop.unused.levels = TRUE))
  X <- model.matrix(attr(frame, "terms"), frame)
  list(X = X, names = colnames(X), rows = as.integer(rownames(frame)) - 1,
       y = as.numeric(model.response(frame)), undefined = undefined)
}
