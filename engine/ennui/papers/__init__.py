"""The papers' figures and claims, and the experiments behind them.

`reproduce` is the way in. It runs `experiments`, judges `claims`, tries their `robustness`,
compares the `accounts` of fatigue, and gathers all that in a `report`, which `page` sets as HTML.

The figures and claims themselves are listed by topic, each module with its FIGURES and CLAIMS:

- Agrawal et al. (2022): `fatigue`, `boredom`, `explore`, `arbitration` and `breaks`
- Li et al. (2024): `forgetting`, `incentive` and `similarity`
- Mattar & Daw (2018): `direction`

The topics share the tools in `results`, `estimates` and `panels`.
"""
