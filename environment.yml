# The development environment. pyproject.toml declares what users install, and
# `causal-parity install-r` adds the R packages that conda-forge lacks.
name: causal-parity
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - hatchling
  - editables
  # Required
  - formulaic
  - joblib
  - llvmlite
  - narwhals
  - numba
  - numpy=2.5 # pinned, like mypy, because its stubs decide what the type check says
  - pandas
  - pyarrow
  - rich
  - scikit-learn
  - scipy
  - threadpoolctl
  - typer
  - xgboost=3.2.*=cpu*
  # Extras
  - distributed
  - jinja2
  - matplotlib-base
  - python-calamine
  - rdata=1.1
  - rpy2
  # Checks
  - ipykernel
  - mkdocs=1.6
  - mkdocstrings-python
  - mypy=1.20
  - openpyxl
  - pandas-stubs
  - polars
  - pytest
  - pytest-xdist
  - ruff=0.16
  # The R twins, and the peer of a benchmark
  - r-base=4.5
  - r-estimatr
  - r-glmnet
  - r-grf
  - r-matching
  - r-matchit
  - r-mlr3learners
  - r-nnls
  - r-np
  - r-ranger
  - r-rgenoud
  - r-rpart
  - r-tmle
  - r-xgboost=3.2.*=cpu*
  # What the twins from CRAN need, ready-built
  - r-clustergeneration
  - r-coda
  - r-dbarts
  - r-doparallel
  - r-gbm
  - r-ggplot2
  - r-hmisc
  - r-lme4
  - r-matrixstats
  - r-mlr3tuning
  - r-mvtnorm
  - r-numderiv
  - r-rcpparmadillo
  - r-rcppparallel
  - r-readstata13
  - r-sandwich
  - r-survey
