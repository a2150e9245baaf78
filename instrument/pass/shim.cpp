// The plugin's entry point, and the few operations that LLVM's C API lacks.

#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/SpecialCaseList.h"
#include "llvm/Support/VirtualFileSystem.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"
#if __has_include("llvm/Plugins/PassPlugin.h")
#include "llvm/Plugins/PassPlugin.h"
#else
#include "llvm/Passes/PassPlugin.h"
#endif

using namespace llvm;

extern "C" void memrezz_prepare(LLVMModuleRef module);
extern "C" void memrezz_instrument(LLVMModuleRef module);

namespace {

template <void (*Run)(LLVMModuleRef)> struct MemRezzPass : PassInfoMixin<MemRezzPass<Run>> {
  static PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    Run(wrap(&module));
    return PreservedAnalyses::none();
  }

  // Otherwise it would skip the functions of -O0.
  static bool isRequired() { return true; }
};

// Before any constructor of the program's own, and after any of its destructors.
constexpr int ModulePriority = 1;

// As `Text` in shim.rs.
struct Text {
  const char *start;
  size_t length;
};

Text text(StringRef string) { return {string.empty() ? "" : string.data(), string.size()}; }

// Null if there are no paths.
std::unique_ptr<SpecialCaseList> readLists(Text lines, LLVMContext &context) {
  SmallVector<StringRef> paths;
  StringRef(lines.start, lines.length).split(paths, '\n', -1, false);
  if (paths.empty())
    return nullptr;
  std::string error;
  auto list =
      SpecialCaseList::create({paths.begin(), paths.end()}, *vfs::getRealFileSystem(), error);
  if (list == nullptr)
    context.emitError("cannot use a coverage list: " + error);
  return list;
}

bool isInSystemHeader(const DILocation *location) {
  const StringRef file = location->getFilename();
  return file.starts_with("/usr/include/") || file.contains("/include/c++/");
}

// Moves source locations from a function into its copy, without their lexical blocks.
class LineMap {
public:
  explicit LineMap(DISubprogram *copy) : copy(copy) {}

  DILocation *operator()(const DILocation *location) {
    SmallVector<const DILocation *> unknown;
    DILocation *outer = nullptr;
    for (; location != nullptr && outer == nullptr; location = location->getInlinedAt()) {
      outer = known.lookup(location);
      if (outer == nullptr)
        unknown.push_back(location);
    }
    LLVMContext &context = copy->getContext();
    for (const DILocation *old : reverse(unknown)) {
      DILocalScope *scope = outer != nullptr ? old->getScope()->getSubprogram() : copy;
      if (scope->getFile() != old->getFile())
        scope = DILexicalBlockFile::get(context, scope, old->getFile(), 0);
      outer = known[old] = DILocation::get(context, old->getLine(), old->getColumn(), scope, outer);
    }
    return outer;
  }

private:
  DISubprogram *copy;
  DenseMap<const DILocation *, DILocation *> known;
};

// CloneFunction would copy the variables and types too, and take several times as long.
void copyLines(Function &original, Function &clone) {
  const DISubprogram *old = original.getSubprogram();
  SmallVector<std::pair<Instruction *, const DILocation *>> lines;
  for (BasicBlock &block : clone)
    for (Instruction &instruction : block)
      if (instruction.getDebugLoc() && !instruction.isDebugOrPseudoInst())
        lines.emplace_back(&instruction, instruction.getDebugLoc().get());
  stripDebugInfo(clone);
  if (old == nullptr)
    return;
  DIBuilder builder(*original.getParent(), false, old->getUnit());
  DISubprogram *fresh = builder.createFunction(
      old->getFile(), old->getName(), "", old->getFile(), old->getLine(),
      builder.createSubroutineType(builder.getOrCreateTypeArray({})), old->getScopeLine(),
      DINode::FlagArtificial, DISubprogram::SPFlagDefinition | DISubprogram::SPFlagLocalToUnit);
  builder.finalizeSubprogram(fresh);
  clone.setSubprogram(fresh);
  LineMap moved(fresh);
  for (auto [instruction, location] : lines)
    instruction->setDebugLoc(moved(location));
}

} // namespace

extern "C" {

LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "MemRezz", "1", [](PassBuilder &builder) {
            builder.registerPipelineStartEPCallback([](ModulePassManager &passes, auto...) {
              passes.addPass(MemRezzPass<memrezz_prepare>());
            });
            builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, auto...) {
              passes.addPass(MemRezzPass<memrezz_instrument>());
            });
          }};
}

LLVMBasicBlockRef memrezz_split_block(LLVMValueRef before) {
  auto *instruction = unwrap<Instruction>(before);
  BasicBlock *head = instruction->getParent();
  BasicBlock *tail = head->splitBasicBlock(instruction);
  head->getTerminator()->eraseFromParent();
  return wrap(tail);
}

void memrezz_split_critical_edges(LLVMValueRef function) {
  SplitAllCriticalEdges(*unwrap<Function>(function),
                        CriticalEdgeSplittingOptions().setIgnoreUnreachableDests());
}

bool memrezz_has_block_addresses(LLVMValueRef function) {
  return any_of(*unwrap<Function>(function),
                [](const BasicBlock &block) { return block.hasAddressTaken(); });
}

LLVMValueRef memrezz_clone_with_lines(LLVMValueRef function) {
  auto *original = unwrap<Function>(function);
  Function *clone = Function::Create(original->getFunctionType(), GlobalValue::InternalLinkage,
                                     original->getAddressSpace(), "", original->getParent());
  ValueToValueMapTy values;
  for (auto [from, to] : zip(original->args(), clone->args()))
    values[&from] = &to;
  SmallVector<BasicBlock *> blocks;
  for (BasicBlock &block : *original) {
    blocks.push_back(CloneBasicBlock(&block, values, "", clone));
    values[&block] = blocks.back();
  }
  for (BasicBlock *block : blocks)
    for (Instruction &instruction : *block)
      instruction.dropDbgRecords();
  remapInstructionsInBlocks(blocks, values);
  copyLines(*original, *clone);
  clone->setAttributes(original->getAttributes());
  clone->setCallingConv(original->getCallingConv());
  clone->setComdat(original->getComdat());
  // Keeps the code that most runs use on fewer pages.
  (void)clone->setSectionPrefix("unlikely");
  if (original->hasPersonalityFn())
    clone->setPersonalityFn(original->getPersonalityFn());
  return wrap(clone);
}

void memrezz_call_like(LLVMValueRef call, LLVMValueRef function) {
  auto *instruction = unwrap<CallInst>(call);
  auto *callee = unwrap<Function>(function);
  instruction->setAttributes(callee->getAttributes().removeFnAttributes(callee->getContext()));
  instruction->setCallingConv(callee->getCallingConv());
  // A call between functions that have lines must have one.
  if (DISubprogram *caller = instruction->getFunction()->getSubprogram())
    instruction->setDebugLoc(DILocation::get(caller->getContext(), caller->getLine(), 0, caller));
}

LLVMValueRef memrezz_zero_offset(LLVMValueRef pointer, LLVMValueRef before) {
  auto *place = unwrap<Instruction>(before);
  Type *byte = Type::getInt8Ty(place->getContext());
  Value *zero = ConstantInt::get(Type::getInt64Ty(place->getContext()), 0);
  return wrap(GetElementPtrInst::Create(byte, unwrap(pointer), zero, "", place->getIterator()));
}

bool memrezz_is_exempt_global(LLVMValueRef global) {
  const auto *variable = unwrap<GlobalVariable>(global);
  return variable->hasImplicitSection() || variable->getAddressSpace() != 0 ||
         (variable->hasSanitizerMetadata() && variable->getSanitizerMetadata().NoAddress);
}

bool memrezz_has_dynamic_initializer(LLVMValueRef global) {
  const auto *variable = unwrap<GlobalVariable>(global);
  return variable->hasSanitizerMetadata() && variable->getSanitizerMetadata().IsDynInit;
}

void memrezz_apply_coverage_lists(LLVMModuleRef reference, Text allowPaths, Text ignorePaths) {
  Module &module = *unwrap(reference);
  const auto allows = readLists(allowPaths, module.getContext());
  const auto ignores = readLists(ignorePaths, module.getContext());
  const auto isLeftOut = [&](StringRef kind, StringRef name) {
    return (allows != nullptr && !allows->inSection("coverage", kind, name)) ||
           (ignores != nullptr && ignores->inSection("coverage", kind, name));
  };
  const bool isFileLeftOut = isLeftOut("src", module.getSourceFileName());
  for (Function &function : module)
    if (!function.isDeclaration() && (isFileLeftOut || isLeftOut("fun", function.getName())))
      function.addFnAttr(Attribute::NoSanitizeCoverage);
}

LLVMValueRef memrezz_replace_global(LLVMValueRef global, LLVMValueRef initializer) {
  auto *old = unwrap<GlobalVariable>(global);
  auto *value = unwrap<Constant>(initializer);
  auto *fresh = new GlobalVariable(*old->getParent(), value->getType(), old->isConstant(),
                                   old->getLinkage(), value, "", old);
  fresh->copyAttributesFrom(old);
  fresh->setAlignment(old->getParent()->getDataLayout().getPreferredAlign(old));
  fresh->copyMetadata(old, 0);
  fresh->setComdat(old->getComdat());
  fresh->takeName(old);
  old->replaceAllUsesWith(fresh);
  old->eraseFromParent();
  return wrap(fresh);
}

void memrezz_set_local(LLVMValueRef global) { unwrap<GlobalValue>(global)->setDSOLocal(true); }

bool memrezz_may_become_library(LLVMModuleRef module) {
  return unwrap(module)->getPICLevel() != PICLevel::NotPIC &&
         unwrap(module)->getPIELevel() == PIELevel::Default;
}

void memrezz_run_at_load(LLVMModuleRef module, LLVMValueRef function) {
  appendToGlobalCtors(*unwrap(module), unwrap<Function>(function), ModulePriority);
}

void memrezz_run_at_unload(LLVMModuleRef module, LLVMValueRef function) {
  appendToGlobalDtors(*unwrap(module), unwrap<Function>(function), ModulePriority);
}

unsigned memrezz_source_location(LLVMValueRef value, Text *folder, Text *file, Text *function) {
  const auto *instruction = unwrap<Instruction>(value);
  const DILocation *location = instruction->getDebugLoc().get();
  while (location != nullptr && location->getInlinedAt() != nullptr && isInSystemHeader(location))
    location = location->getInlinedAt();
  const DISubprogram *owner = location != nullptr ? location->getScope()->getSubprogram()
                                                  : instruction->getFunction()->getSubprogram();
  const DIScope *scope = location != nullptr ? location->getScope() : owner;
  const bool isNamed = owner != nullptr && !owner->getName().empty();
  *folder = text(scope != nullptr ? scope->getDirectory() : "");
  *file = text(scope != nullptr ? scope->getFilename()
                                : StringRef(instruction->getModule()->getSourceFileName()));
  *function = text(isNamed ? owner->getName() : instruction->getFunction()->getName());
  return location != nullptr ? location->getLine() : 0;
}

void memrezz_fail(LLVMModuleRef module, const char *message, size_t length) {
  unwrap(module)->getContext().emitError(StringRef(message, length));
}

size_t memrezz_demangle(const char *name, size_t length, char *buffer, size_t capacity) {
  return demangle(std::string_view(name, length)).copy(buffer, capacity);
}

} // extern "C"
