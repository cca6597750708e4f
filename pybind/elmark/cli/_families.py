"""The families by their names on the command line, apart so that --help loads nothing."""

FAMILIES = {
    "normal": "Normal",
    "student-t": "StudentT",
    "log-normal": "LogNormal",
    "gamma": "Gamma",
    "beta": "Beta",
    "von-mises": "VonMises",
    "bernoulli": "Bernoulli",
    "poisson": "Poisson",
    "negative-binomial": "NegativeBinomial",
    "categorical": "Categorical",
}
