//! Solution parameters: their names, and what one value of each means.

use super::condition::Condition;
use super::yaml::{Node, Result};

/// Tensile's solution parameters, in the order in which they fork: the first varies fastest.
pub const NAMES: &str = "LoopDoWhile LoopTail EdgeType InnerUnroll LocalDotLayout \
    AggressivePerfMode PreloadKernelArguments KernelLanguage LdsPadA LdsPadB LdsBlockSizePerPadA \
    LdsBlockSizePerPadB TransposeLDS UnrollMajorLDSA UnrollMajorLDSB ExtraMiLatencyLeft \
    ExtraLatencyForLR VgprForLocalReadPacking ClusterLocalRead MaxOccupancy VectorWidth \
    VectorWidthB VectorStore StoreVectorWidth GlobalLoadVectorWidthA GlobalLoadVectorWidthB \
    GlobalReadVectorWidth LocalReadVectorWidth GlobalReadCoalesceVectorA GlobalReadCoalesceVectorB \
    WaveSeparateGlobalReadA WaveSeparateGlobalReadB GlobalReadCoalesceGroupA \
    GlobalReadCoalesceGroupB PrefetchGlobalRead PrefetchLocalRead UnrollMemFence GlobalRead2A \
    GlobalRead2B LocalWrite2A LocalWrite2B LocalRead2A LocalRead2B SuppressNoLoadLoop \
    ExpandPointerSwap ScheduleGlobalRead ScheduleLocalWrite ScheduleIterAlg OptPreLoopVmcnt \
    LdcEqualsLdd GlobalReadPerMfma LocalWritePerMfma InterleaveAlpha OptNoLoadLoop \
    PrefetchAcrossPersistent PrefetchAcrossPersistentMode BufferLoad BufferStore DirectToVgprA \
    DirectToVgprB DirectToLds DirectToLdsA DirectToLdsB UseSgprForGRO UseInstOffsetForGRO \
    AssertSummationElementMultiple AssertFree0ElementMultiple AssertFree1ElementMultiple \
    AssertMinApproxSize AssertStrideAEqual AssertStrideBEqual AssertStrideCEqual \
    AssertStrideDEqual AssertSizeEqual AssertSizeGreaterThan AssertSizeMultiple AssertSizeLessThan \
    AssertAIGreaterThanEqual AssertAILessThanEqual AssertAlphaValue AssertBetaValue AssertCEqualsD \
    CheckTensorDimAsserts CheckDimOverflow StaggerU StaggerUStride StaggerUMapping MagicDivAlg \
    GlobalSplitU GlobalSplitUAlgorithm GlobalSplitUSummationAssignmentRoundRobin \
    GlobalSplitUWorkGroupMappingRoundRobin GlobalSplitUAtomicAdd MacroTileShapeMin \
    MacroTileShapeMax StreamK StreamKAtomic StreamKXCCMapping DebugStreamK PersistentKernel \
    PersistentKernelAlongBatch PackBatchDims PackFreeDims PackSummationDims UnrollIncIsDepthU \
    PackGranularity FractionalLoad Use64bShadowLimit VectorAtomicWidth NumLoadsCoalescedA \
    NumLoadsCoalescedB WorkGroup WorkGroupMappingType WorkGroupMapping ThreadTile MACInstruction \
    WavefrontSize MemoryModifierFormat MatrixInstruction DisableVgprOverlapping 1LDSBuffer \
    DisableAtomicFail DisableKernelPieces DepthU DepthULdsDivisor PerformanceSyncLocation \
    PerformanceWaitLocation PerformanceWaitCount NonTemporalD NonTemporalC NonTemporalA \
    NonTemporalB ForceStoreSC1 ReplacementKernel CustomKernelName NoReject MinVgprNumber \
    MaxVgprNumber StoreRemapVectorWidth SourceSwap AtomicAddC StorePriorityOpt \
    NumElementsPerBatchStore StoreSyncOpt GroupLoadStore MIArchVgpr StoreCInUnroll \
    StoreCInUnrollInterval StoreCInUnrollExact StoreCInUnrollPostLoop Fp16AltImpl Fp16AltImplRound \
    ThreadSeparateGlobalReadA ThreadSeparateGlobalReadB MinKForGSU MacroTile ISA";

/// What one value of one parameter does.
#[derive(Clone, Debug)]
pub enum Setting {
    /// Sets a tile, a width or the depth, and so helps to decide whether the permutation is a
    /// solution.
    Shape(ShapeSetting),
    /// Passes its value straight to the named parameter of the library's GEMM.
    Kernel(&'static str, i64),
    /// Limits the problems that the solution runs on.
    Condition(Condition),
    /// GlobalSplitUAlgorithm, which says whether Tensile needs a workspace to split K.
    Workspace(bool),
    /// MinKForGSU, the least K for each share of such a split.
    MinKForGsu(usize),
    NoEffect,
}

#[derive(Clone, Copy, Debug)]
pub enum ShapeSetting {
    WorkGroup([usize; 3]),
    ThreadTile([usize; 2]),
    Instruction(Instruction),
    Wavefront(usize),
    /// DepthU. A negative value asks for a search.
    Depth(i64),
    /// VectorWidth, and below it GlobalReadVectorWidth. `None` chooses the width automatically.
    Vector(Option<usize>),
    Load(Option<usize>),
    MacroTile([usize; 2]),
    LeastAspect(usize),
    MostAspect(usize),
}

/// A MatrixInstruction in one of its forms.
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    None,
    Short([usize; 4]),
    Long([usize; 9]),
}

impl Setting {
    pub fn read(name: &str, value: &Node) -> Result<Self> {
        let kernel = |to, range| Ok(Self::Kernel(to, value.int(name, range)?));
        let count = |most| Ok(value.int(name, 1..=most)? as usize);
        let word = |words: &[&str]| value.choice(name, words);
        let nonzero = |range| match value.int(name, range)? {
            0 => Err(value.error(format!("{name} cannot be 0; -1 chooses it automatically"))),
            number => Ok(number),
        };
        let width = || Ok(usize::try_from(nonzero(-1..=64)?).ok());
        Ok(Self::Shape(match name {
            "WorkGroup" => ShapeSetting::WorkGroup(sides(value, name, "[M, N, LocalSplitU]")?),
            "ThreadTile" => ShapeSetting::ThreadTile(sides(value, name, "[M, N]")?),
            "MacroTile" => ShapeSetting::MacroTile(sides(value, name, "[M, N]")?),
            "MatrixInstruction" => ShapeSetting::Instruction(match value.list(name)?.len() {
                0 => Instruction::None,
                1 if value.ints(name, -1..=-1).is_ok() => Instruction::None,
                4 => Instruction::Short(sides(value, name, "")?),
                _ => Instruction::Long(sides(value, name, "[], or has 4 or 9 numbers")?),
            }),
            "WavefrontSize" => ShapeSetting::Wavefront(count(64)?),
            "DepthU" => ShapeSetting::Depth(nonzero(-16..=4096)?),
            "VectorWidth" => ShapeSetting::Vector(width()?),
            "GlobalReadVectorWidth" => ShapeSetting::Load(width()?),
            "MacroTileShapeMin" => ShapeSetting::LeastAspect(count(1 << 20)?),
            "MacroTileShapeMax" => ShapeSetting::MostAspect(count(1 << 20)?),
            "GlobalSplitU" => return kernel("GLOBAL_SPLIT", 1..=4096),
            "PrefetchGlobalRead" => return kernel("PREFETCH_GLOBAL", 0..=2),
            "PrefetchLocalRead" => return kernel("PREFETCH_LOCAL", 0..=128),
            "WorkGroupMapping" => return kernel("MAPPING", -1024..=1024),
            "LdsPadA" => return kernel("PAD_A", -1..=256),
            "LdsPadB" => return kernel("PAD_B", -1..=256),
            "LoopTail" => return Ok(Self::Kernel("LOOP_TAIL", value.flag(name)?.into())),
            "EdgeType" => {
                return Ok(Self::Kernel("EDGE", word(&["None", "Branch", "ShiftPtr"])? as i64));
            }
            "GlobalSplitUAlgorithm" => {
                return Ok(Self::Workspace(word(&["SingleBuffer", "MultipleBuffer"])? == 1));
            }
            "MinKForGSU" => return Ok(Self::MinKForGsu(value.int(name, 0..=1 << 20)? as usize)),
            _ => return Ok(Condition::read(name, value)?.map_or(Self::NoEffect, Self::Condition)),
        }))
    }
}

fn sides<const N: usize>(value: &Node, name: &str, form: &str) -> Result<[usize; N]> {
    let malformed = || value.error(format!("each value of {name} is {form}"));
    value.list(name).map_err(|_| malformed())?;
    let sides: [i64; N] = value.ints(name, 1..=4096)?.try_into().map_err(|_| malformed())?;
    Ok(sides.map(|side| side as usize))
}
