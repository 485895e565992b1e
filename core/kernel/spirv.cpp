#include "core/kernel/spirv.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <bit>
#include <stdexcept>

#include "core/kernel/spirv_module.h"

namespace vkc::ir {
namespace {

using namespace spv;  // NOLINT(google-build-using-namespace)
using Words = SpirvModule::Words;
using Op = ir::Op;
using Id = ir::Id;

// The forms of one op, by the type of its operands.
template <class Form>
Form by_type(Type type, Form real, Form with_sign, Form without_sign) {
  return is_float(type) ? real : is_signed(type) ? with_sign : without_sign;
}

// The single instruction that an op is, if it is one.
spv::Op core_opcode(Op op, Type type) {
  const bool logical = type == Type::Bool;
  switch (op) {
    case Op::Add: return is_float(type) ? OpFAdd : OpIAdd;
    case Op::Sub: return is_float(type) ? OpFSub : OpISub;
    case Op::Mul: return is_float(type) ? OpFMul : OpIMul;
    case Op::Neg: return is_float(type) ? OpFNegate : OpSNegate;
    case Op::Div: return by_type(type, OpFDiv, OpSDiv, OpUDiv);
    case Op::Rem: return OpUMod;
    case Op::IsNan: return OpIsNan;
    case Op::And: return logical ? OpLogicalAnd : OpBitwiseAnd;
    case Op::Or: return logical ? OpLogicalOr : OpBitwiseOr;
    case Op::Xor: return logical ? OpLogicalNotEqual : OpBitwiseXor;
    case Op::Not: return logical ? OpLogicalNot : OpNot;
    case Op::ShiftLeft: return OpShiftLeftLogical;
    case Op::ShiftRight: return is_signed(type) ? OpShiftRightArithmetic : OpShiftRightLogical;
    case Op::Equal: return is_float(type) ? OpFOrdEqual : OpIEqual;
    case Op::NotEqual: return is_float(type) ? OpFUnordNotEqual : OpINotEqual;
    case Op::Less: return by_type(type, OpFOrdLessThan, OpSLessThan, OpULessThan);
    case Op::LessEqual:
      return by_type(type, OpFOrdLessThanEqual, OpSLessThanEqual, OpULessThanEqual);
    case Op::Select: return OpSelect;
    case Op::Bitcast: return OpBitcast;
    default: return OpNop;
  }
}

GLSLstd450 extended_opcode(Op op, Type type) {
  switch (op) {
    case Op::Min: return by_type(type, GLSLstd450FMin, GLSLstd450SMin, GLSLstd450UMin);
    case Op::Max: return by_type(type, GLSLstd450FMax, GLSLstd450SMax, GLSLstd450UMax);
    case Op::Fma: return GLSLstd450Fma;
    case Op::Abs: return GLSLstd450FAbs;
    case Op::Sqrt: return GLSLstd450Sqrt;
    case Op::Floor: return GLSLstd450Floor;
    case Op::Ceil: return GLSLstd450Ceil;
    case Op::Trunc: return GLSLstd450Trunc;
    case Op::RoundEven: return GLSLstd450RoundEven;
    default: throw std::logic_error("a kernel op has no SPIR-V form");
  }
}

spv::Op subgroup_opcode(Op op, Type type) {
  switch (op) {
    case Op::SubgroupAdd: return is_float(type) ? OpGroupNonUniformFAdd : OpGroupNonUniformIAdd;
    case Op::SubgroupMul: return is_float(type) ? OpGroupNonUniformFMul : OpGroupNonUniformIMul;
    case Op::SubgroupMin:
      return by_type(type, OpGroupNonUniformFMin, OpGroupNonUniformSMin, OpGroupNonUniformUMin);
    default:
      return by_type(type, OpGroupNonUniformFMax, OpGroupNonUniformSMax, OpGroupNonUniformUMax);
  }
}

class Emitter {
 public:
  Emitter(const Kernel& kernel, const KernelFeatures& features)
      : kernel_(kernel), features_(features), results_(kernel.code.size()) {}

  Words emit() {
    const uint32_t nothing = module_.type(OpTypeVoid);
    const uint32_t main = value(OpFunction, nothing,
                                {FunctionControlMaskNone, module_.type(OpTypeFunction, {nothing})});
    statement(OpLabel, {module_.new_id()});
    for (const Type held : kernel_.variables) {
      variables_.push_back(value(OpVariable, module_.pointer(StorageClassFunction, type(held)),
                                 {StorageClassFunction}));
    }
    for (const SharedArray& array : kernel_.shared) {
      shared_.push_back(module_.global(
          StorageClassWorkgroup, module_.type(OpTypeArray, {type(array.type), u32(array.count)})));
    }
    declare_parameters();
    for (size_t id = 0; id < kernel_.code.size(); ++id) results_[id] = translate(kernel_.code[id]);
    statement(OpReturn);
    statement(OpFunctionEnd);
    write_preamble(main);
    return module_.assemble();
  }

 private:
  // The labels of an open If or Loop. `next` is the Else side, or the loop's continue target.
  struct Construct {
    uint32_t header, next, merge;
  };

  void statement(spv::Op op, const Words& operands = {}) {
    SpirvModule::append(module_.functions, op, operands);
  }

  uint32_t value(spv::Op op, uint32_t result_type, Words operands) {
    const uint32_t id = module_.new_id();
    operands.insert(operands.begin(), {result_type, id});
    statement(op, operands);
    return id;
  }

  uint32_t type(Type scalar) {
    if (scalar == Type::Bool) return module_.type(OpTypeBool);
    if (scalar == Type::I64) module_.capabilities.insert(CapabilityInt64);
    if (scalar == Type::F64) module_.capabilities.insert(CapabilityFloat64);
    const uint32_t bits = 8 * byte_size(scalar);
    return is_float(scalar) ? module_.type(OpTypeFloat, {bits})
                            : module_.type(OpTypeInt, {bits, is_signed(scalar)});
  }

  uint32_t vector(uint32_t component, uint32_t width) {
    return width == 1 ? component : module_.type(OpTypeVector, {component, width});
  }

  uint32_t constant(Type scalar, uint64_t bits) {
    if (scalar == Type::Bool) {
      return module_.constant(bits ? OpConstantTrue : OpConstantFalse, type(scalar));
    }
    Words words = {static_cast<uint32_t>(bits)};
    if (byte_size(scalar) == 8) words.push_back(static_cast<uint32_t>(bits >> 32));
    return module_.constant(OpConstant, type(scalar), words);
  }

  uint32_t u32(uint32_t number) { return constant(Type::U32, number); }

  uint32_t block(const Words& members, const Words& offsets) {
    const uint32_t id = module_.distinct_type(OpTypeStruct, members);
    module_.decorate({id, DecorationBlock});
    for (uint32_t i = 0; i < offsets.size(); ++i) {
      SpirvModule::append(module_.decorations, OpMemberDecorate,
                          {id, i, DecorationOffset, offsets[i]});
    }
    return id;
  }

  uint32_t bind(uint32_t block_type, size_t binding, bool written) {
    const uint32_t id = module_.global(StorageClassStorageBuffer, block_type);
    module_.decorate({id, DecorationDescriptorSet, 0});
    module_.decorate({id, DecorationBinding, static_cast<uint32_t>(binding)});
    module_.decorate({id, written ? DecorationAliased : DecorationNonWritable});
    return id;
  }

  void declare_parameters() {
    if (kernel_.parameters.empty()) return;
    const ParameterLayout layout = parameter_layout(kernel_);
    Words members;
    for (const Type parameter : kernel_.parameters) members.push_back(type(parameter));
    const uint32_t block_type = block(members, layout.offsets);
    parameter_storage_ = layout.in_buffer() ? StorageClassStorageBuffer : StorageClassPushConstant;
    parameters_ = layout.in_buffer() ? bind(block_type, kernel_.buffers.size(), false)
                                     : module_.global(parameter_storage_, block_type);
  }

  uint32_t element_type(const Buffer& buffer) {
    if (buffer.element_bytes >= 4) return type(buffer.type);
    if (buffer.element_bytes == 1) module_.extensions.insert("SPV_KHR_8bit_storage");
    module_.capabilities.insert(buffer.element_bytes == 1 ? CapabilityStorageBuffer8BitAccess
                                                          : CapabilityStorageBuffer16BitAccess);
    return module_.type(OpTypeInt, {8U * buffer.element_bytes, 0});
  }

  bool moves_pairs(const Instruction& step) const {
    return features_.paired_access && step.width > 1 &&
           kernel_.buffers[step.immediate].element_bytes == 4;
  }

  uint32_t accessed_type(const Instruction& step) {
    if (moves_pairs(step)) return vector(type(Type::I64), step.width / 2);
    return vector(element_type(kernel_.buffers[step.immediate]), step.width);
  }

  // A buffer is declared once for each width that it is accessed at.
  uint32_t address(const Instruction& step, uint32_t index) {
    const Buffer& buffer = kernel_.buffers[step.immediate];
    const uint32_t element = accessed_type(step);
    uint32_t& view = views_[{step.immediate, step.width}];
    if (view == 0) {
      const uint32_t array = module_.distinct_type(OpTypeRuntimeArray, {element});
      module_.decorate({array, DecorationArrayStride, uint32_t(buffer.element_bytes * step.width)});
      view = bind(block({array}, {0}), step.immediate, buffer.written);
    }
    if (step.width > 1) {
      index =
          value(OpShiftRightLogical, type(Type::U32), {index, u32(std::countr_zero(step.width))});
    }
    // Apart, since compilers evaluate arguments in different orders, and both may declare
    // something.
    const uint32_t pointer = module_.pointer(StorageClassStorageBuffer, element);
    return value(OpAccessChain, pointer, {view, u32(0), index});
  }

  uint32_t load(const Instruction& step, uint32_t index) {
    const Buffer& buffer = kernel_.buffers[step.immediate];
    const uint32_t pointer = address(step, index);
    const uint32_t loaded = value(OpLoad, accessed_type(step), {pointer});
    if (moves_pairs(step)) return value(OpBitcast, vector(type(buffer.type), step.width), {loaded});
    if (buffer.element_bytes >= 4) return loaded;
    return value(OpUConvert, vector(type(buffer.type), step.width), {loaded});
  }

  void store(const Instruction& step, const Words& in) {
    const Buffer& buffer = kernel_.buffers[step.immediate];
    uint32_t stored = in[1];
    if (step.width > 1) {
      stored = value(OpCompositeConstruct, vector(type(buffer.type), step.width),
                     Words(in.begin() + 1, in.end()));
    }
    if (buffer.element_bytes < 4) {
      stored = value(OpUConvert, vector(element_type(buffer), step.width), {stored});
    }
    if (moves_pairs(step)) stored = value(OpBitcast, accessed_type(step), {stored});
    statement(OpStore, {address(step, in[0]), stored});
  }

  uint32_t atomic(spv::Op op, const Instruction& step, const Words& in) {
    Words operands = {address(step, in[0]), u32(ScopeDevice), u32(MemorySemanticsMaskNone)};
    operands.insert(operands.end(), in.begin() + 1, in.end());
    return value(op, type(kernel_.buffers[step.immediate].type), operands);
  }

  uint32_t shared_address(const Instruction& step, uint32_t index) {
    const uint32_t element = type(kernel_.shared[step.immediate].type);
    return value(OpAccessChain, module_.pointer(StorageClassWorkgroup, element),
                 {shared_[step.immediate], index});
  }

  uint32_t built_in(BuiltIn which, uint32_t width, uint64_t axis = 0) {
    const uint32_t held = vector(type(Type::U32), width);
    uint32_t& input = inputs_[which];
    if (input == 0) {
      input = module_.global(StorageClassInput, held);
      module_.decorate({input, DecorationBuiltIn, which});
    }
    const uint32_t loaded = value(OpLoad, held, {input});
    if (width == 1) return loaded;
    return value(OpCompositeExtract, type(Type::U32), {loaded, static_cast<uint32_t>(axis)});
  }

  uint32_t convert(uint32_t x, Type from, Type to) {
    spv::Op op = OpBitcast;
    if (is_float(from)) {
      op = by_type(to, OpFConvert, OpConvertFToS, OpConvertFToU);
    } else if (is_float(to)) {
      op = is_signed(from) ? OpConvertSToF : OpConvertUToF;
    } else if (from == Type::U32 && to == Type::I64) {
      // OpUConvert gives only unsigned types.
      x = value(OpUConvert, module_.type(OpTypeInt, {64, 0}), {x});
    } else if (byte_size(from) != byte_size(to)) {
      op = OpSConvert;
    }
    const uint32_t id = value(op, type(to), {x});
    // Mesa otherwise drops a conversion that the next one seems to undo.
    if (is_float(from) || is_float(to)) module_.decorate({id, DecorationNoContraction});
    return id;
  }

  void branch_then_label(uint32_t target, uint32_t label) {
    statement(OpBranch, {target});
    statement(OpLabel, {label});
  }

  void control_flow(Op op, const Words& in) {
    if (op == Op::If || op == Op::Loop) {
      open_.push_back({module_.new_id(), module_.new_id(), module_.new_id()});
    }
    const auto [header, next, merge] = open_.back();
    if (op == Op::If) {
      statement(OpSelectionMerge, {merge, SelectionControlMaskNone});
      statement(OpBranchConditional, {in[0], header, next});
      statement(OpLabel, {header});
    } else if (op == Op::Else) {
      branch_then_label(merge, next);
    } else if (op == Op::EndIf) {
      branch_then_label(merge, merge);
    } else if (op == Op::Loop) {
      branch_then_label(header, header);
      statement(OpLoopMerge, {merge, next, LoopControlMaskNone});
      const uint32_t test = module_.new_id();
      branch_then_label(test, test);
    } else if (op == Op::While) {
      const uint32_t body = module_.new_id();
      statement(OpBranchConditional, {in[0], body, merge});
      statement(OpLabel, {body});
    } else {
      branch_then_label(next, next);
      branch_then_label(header, merge);
    }
    if (op == Op::EndIf || op == Op::EndLoop) open_.pop_back();
  }

  uint32_t arithmetic(const Instruction& step, Type operand, Words in) {
    const spv::Op op = core_opcode(step.op, operand);
    if (op == OpNop) {
      in.insert(in.begin(), {extended_set_, extended_opcode(step.op, operand)});
      return value(OpExtInst, type(step.type), in);
    }
    const uint32_t id = value(op, type(step.type), in);
    // Eager PyTorch rounds after each op, and the math functions rest on the order of theirs.
    if (op == OpFAdd || op == OpFSub || op == OpFMul || op == OpFDiv) {
      module_.decorate({id, DecorationNoContraction});
    }
    return id;
  }

  uint32_t translate(const Instruction& step) {
    Words in;
    for (const Id operand : step.operands) {
      if (operand != kNone) in.push_back(results_[operand]);
    }
    const Type operand = in.empty() ? Type::Void : kernel_.code[step.operands[0]].type;
    const auto immediate = static_cast<uint32_t>(step.immediate);
    switch (step.op) {
      case Op::Constant: return constant(step.type, step.immediate);
      case Op::Parameter: {
        const uint32_t pointer = module_.pointer(parameter_storage_, type(step.type));
        const uint32_t member = value(OpAccessChain, pointer, {parameters_, u32(immediate)});
        return value(OpLoad, type(step.type), {member});
      }
      case Op::LocalId: return built_in(BuiltInLocalInvocationId, 3);
      case Op::GroupId: return built_in(BuiltInWorkgroupId, 3, immediate);
      case Op::GroupCount: return built_in(BuiltInNumWorkgroups, 3, immediate);
      case Op::SubgroupId:
      case Op::LaneId:
        module_.capabilities.insert(CapabilityGroupNonUniform);
        return built_in(
            step.op == Op::LaneId ? BuiltInSubgroupLocalInvocationId : BuiltInSubgroupId, 1);
      case Op::MulHigh: {
        const uint32_t word = type(Type::U32);
        const uint32_t halves = value(OpUMulExtended, module_.type(OpTypeStruct, {word, word}), in);
        return value(OpCompositeExtract, word, {halves, 1});
      }
      case Op::Convert: return convert(in[0], operand, step.type);
      case Op::Extract: return value(OpCompositeExtract, type(step.type), {in[0], immediate});
      case Op::Load: return load(step, in[0]);
      case Op::Store: store(step, in); return 0;
      case Op::AtomicLoad: return atomic(OpAtomicLoad, step, in);
      case Op::AtomicAnd: return atomic(OpAtomicAnd, step, in);
      case Op::AtomicOr: return atomic(OpAtomicOr, step, in);
      case Op::AtomicMax: return atomic(OpAtomicSMax, step, in);
      case Op::SharedLoad: return value(OpLoad, type(step.type), {shared_address(step, in[0])});
      case Op::SharedStore: statement(OpStore, {shared_address(step, in[0]), in[1]}); return 0;
      case Op::Get: return value(OpLoad, type(step.type), {variables_[immediate]});
      case Op::Set: statement(OpStore, {variables_[immediate], in[0]}); return 0;
      case Op::SubgroupAdd:
      case Op::SubgroupMul:
      case Op::SubgroupMin:
      case Op::SubgroupMax:
        module_.capabilities.insert(CapabilityGroupNonUniformArithmetic);
        return value(subgroup_opcode(step.op, operand), type(step.type),
                     {u32(ScopeSubgroup), GroupOperationReduce, in[0]});
      case Op::Shuffle:
      case Op::ShuffleXor:
        module_.capabilities.insert(CapabilityGroupNonUniformShuffle);
        return value(
            step.op == Op::Shuffle ? OpGroupNonUniformShuffle : OpGroupNonUniformShuffleXor,
            type(step.type), {u32(ScopeSubgroup), in[0], in[1]});
      case Op::Barrier:
        statement(OpControlBarrier,
                  {u32(ScopeWorkgroup), u32(ScopeWorkgroup),
                   u32(MemorySemanticsAcquireReleaseMask | MemorySemanticsWorkgroupMemoryMask)});
        return 0;
      case Op::If:
      case Op::Else:
      case Op::EndIf:
      case Op::Loop:
      case Op::While:
      case Op::EndLoop: control_flow(step.op, in); return 0;
      default: return arithmetic(step, operand, std::move(in));
    }
  }

  void write_preamble(uint32_t main) {
    const auto add = [&](spv::Op op, const Words& operands) {
      SpirvModule::append(module_.preamble, op, operands);
    };
    add(OpExtInstImport, SpirvModule::with_string({extended_set_}, "GLSL.std.450"));
    add(OpMemoryModel, {AddressingModelLogical, MemoryModelGLSL450});
    Words entry = SpirvModule::with_string({ExecutionModelGLCompute, main}, "main");
    for (const auto& [which, input] : inputs_) entry.push_back(input);
    add(OpEntryPoint, entry);
    add(OpExecutionMode, {main, ExecutionModeLocalSize, kernel_.workgroup_size, 1, 1});
    if (!features_.float_controls) return;
    module_.extensions.insert("SPV_KHR_float_controls");
    const auto preserve = [&](Capability capability, ExecutionMode mode) {
      module_.capabilities.insert(capability);
      add(OpExecutionMode, {main, mode, 32});
      if (module_.capabilities.contains(CapabilityFloat64)) add(OpExecutionMode, {main, mode, 64});
    };
    preserve(CapabilitySignedZeroInfNanPreserve, ExecutionModeSignedZeroInfNanPreserve);
    if (features_.subnormals) preserve(CapabilityDenormPreserve, ExecutionModeDenormPreserve);
  }

  const Kernel& kernel_;
  const KernelFeatures& features_;
  SpirvModule module_;
  uint32_t extended_set_ = module_.new_id();
  uint32_t parameters_ = 0;
  StorageClass parameter_storage_ = StorageClassPushConstant;
  Words results_, variables_, shared_;
  std::map<std::pair<uint64_t, int>, uint32_t> views_;
  std::map<BuiltIn, uint32_t> inputs_;
  std::vector<Construct> open_;
};

}  // namespace

ParameterLayout parameter_layout(const Kernel& kernel) {
  ParameterLayout layout;
  for (const Type type : kernel.parameters) {
    const uint32_t size = byte_size(type);
    layout.offsets.push_back((layout.bytes + size - 1) / size * size);
    layout.bytes = layout.offsets.back() + size;
  }
  return layout;
}

std::vector<uint32_t> to_spirv(const Kernel& kernel, const KernelFeatures& features) {
  return Emitter(kernel, features).emit();
}

}  // namespace vkc::ir
