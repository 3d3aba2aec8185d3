"""The papers' figures and claims, and the experiments behind them."""
