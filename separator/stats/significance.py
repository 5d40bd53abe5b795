"""Results of significance tests. A test with no degrees of freedom has a p-value of NaN."""

from dataclasses import dataclass

lazy from scipy.special import chdtrc, fdtrc


@dataclass(frozen=True)
class ChiSquareTest:
    """A statistic that is chi-square with ``dof`` degrees of freedom if the hypothesis holds."""

    statistic: float
    dof: float

    @property
    def p_value(self) -> float:
        """The chance of a statistic this large if the hypothesis holds."""
        return float(chdtrc(self.dof, self.statistic)) if self.dof > 0 else float("nan")


@dataclass(frozen=True)
class FTest:
    """A statistic that is F with ``dof`` and ``residual_dof`` degrees of freedom if the hypothesis holds."""

    statistic: float
    dof: float
    residual_dof: float

    @property
    def p_value(self) -> float:
        """The chance of a statistic this large if the hypothesis holds."""
        if min(self.dof, self.residual_dof) <= 0:
            return float("nan")
        return float(fdtrc(self.dof, self.residual_dof, self.statistic))

    @classmethod
    def of_share(cls, unexplained: float, dof: float, residual_dof: float) -> FTest:
        """The test of a model that leaves the share ``unexplained`` of the variance."""
        odds = (1 - unexplained) / unexplained if unexplained > 0 else float("inf")
        testable = min(dof, residual_dof) > 0
        return cls(odds * residual_dof / dof if testable else float("nan"), dof, residual_dof)
