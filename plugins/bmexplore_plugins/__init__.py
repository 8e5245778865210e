"""The plugins that come with bmexplore. They are registered by the same hooks as any other."""

from bmexplore import FeatureSet, ModelFamily, NamedAlgorithm, Observable, UpdateRule, hookimpl
from bmexplore_plugins import algorithms, learned, observables, rules, tempering
from bmexplore_plugins.blocks.rule import BlockGibbs, BlockHeatBath
from bmexplore_plugins.features.cell_energy import CellEnergy
from bmexplore_plugins.features.cell_graph import CellGraph
from bmexplore_plugins.features.conjunction import Conjunction
from bmexplore_plugins.features.link_sum import LinkSum
from bmexplore_plugins.features.parity import Parity
from bmexplore_plugins.held.rule import HeldClusters, HeldClusterUpdate
from bmexplore_plugins.models.ashkin_teller import AshkinTeller
from bmexplore_plugins.models.blume_capel import BlumeCapel
from bmexplore_plugins.models.falicov_kimball import FalicovKimball
from bmexplore_plugins.models.file import File
from bmexplore_plugins.models.frustrated import J1J2, EdwardsAnderson, FullyFrustrated
from bmexplore_plugins.models.ising import Ising
from bmexplore_plugins.models.plaquette import PlaquetteIsing
from bmexplore_plugins.models.potts import Clock, Potts
from bmexplore_plugins.quantum.loop import Loop
from bmexplore_plugins.quantum.transverse_ising import TransverseIsing
from bmexplore_plugins.quantum.xxz import XXZ
from bmexplore_plugins.worm.rule import Worm, Worms


@hookimpl
def register_models() -> list[type[ModelFamily]]:
    """Return the built-in models."""
    return [
        Ising,
        PlaquetteIsing,
        FullyFrustrated,
        J1J2,
        EdwardsAnderson,
        FalicovKimball,
        TransverseIsing,
        XXZ,
        Potts,
        Clock,
        BlumeCapel,
        AshkinTeller,
        File,
    ]


@hookimpl
def register_feature_sets() -> list[type[FeatureSet]]:
    """Return the built-in feature sets."""
    return [Parity, LinkSum, Conjunction, CellEnergy, CellGraph]


@hookimpl
def register_update_rules() -> list[type[UpdateRule]]:
    """Return the built-in update rules."""
    return [
        rules.MultiCluster,
        rules.SingleCluster,
        rules.Local,
        BlockHeatBath,
        HeldClusters,
        Worm,
        learned.LearnedClusters,
        learned.LearnedGibbs,
        tempering.ParallelTempering,
        tempering.ReplicaClusters,
    ]


@hookimpl
def register_algorithms() -> list[type[NamedAlgorithm]]:
    """Return the built-in named algorithms."""
    return [
        algorithms.Metropolis,
        algorithms.Gibbs,
        algorithms.SwendsenWang,
        algorithms.Wolff,
        algorithms.Niedermayer,
        algorithms.HubbardStratonovich,
        algorithms.KandelDomany,
        algorithms.PartialDecoupling,
        Loop,
        BlockGibbs,
        HeldClusterUpdate,
        Worms,
        learned.SelfLearning,
        learned.Rbm,
        tempering.Tempering,
        tempering.Houdayer,
    ]


@hookimpl
def register_observables() -> list[type[Observable]]:
    """Return the built-in observables."""
    return [
        observables.AbsMagnetization,
        observables.Correlation,
        observables.StructureFactor,
        observables.XiOverL,
        observables.SignedOverlap,
        observables.OverlapHistogram,
    ]
