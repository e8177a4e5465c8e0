// Every attribute of the llvm dialect that LLVM 22 gives an encoding of its own.
#file = #llvm.di_file<"a.c" in "/src">
#unit = #llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C11, file = #file, producer = "cc", isOptimized = false, emissionKind = None, nameTableKind = GNU>
#int = #llvm.di_basic_type<tag = DW_TAG_base_type, name = "int", sizeInBits = 32, encoding = DW_ATE_signed>
#pointer = #llvm.di_derived_type<tag = DW_TAG_pointer_type, baseType = #int, sizeInBits = 64, dwarfAddressSpace = 3>
#array = #llvm.di_composite_type<tag = DW_TAG_array_type, baseType = #int, flags = "Public|Vector", elements = #llvm.di_subrange<count = 4 : i64>, #llvm.di_subrange<>>
#type = #llvm.di_subroutine_type<callingConvention = DW_CC_normal, types = #llvm.di_null_type, #pointer>
#space = #llvm.di_namespace<name = "n", exportSymbols = false>
#function = #llvm.di_subprogram<id = distinct[1]<>, compileUnit = #unit, scope = #space, name = "f", file = #file, line = 3, subprogramFlags = "Definition|Optimized", type = #type>
#block = #llvm.di_lexical_block<scope = #function, file = #file, line = 4, column = 2>
#global = #llvm.di_global_variable<scope = #unit, name = "g", file = #file, line = 0, type = #array, isDefined = true>
module attributes {
  a.all = [#llvm.di_local_variable<scope = #block, name = "x", arg = 1, type = #int, flags = Artificial>,
           #llvm.di_label<scope = #llvm.di_lexical_block_file<scope = #block, discriminator = 0>, name = "l">,
           #llvm.di_global_variable_expression<var = #global, expr = #llvm.di_expression<>>,
           #llvm.di_expression<[DW_OP_deref, DW_OP_LLVM_fragment(0, 32)]>,
           #llvm.di_imported_entity<tag = DW_TAG_imported_module, scope = #function, entity = #space>,
           #llvm.loop_annotation<unroll = <count = 4 : i32>, mustProgress = true>,
           loc(fused<#function>["a.c":3:1])]
} {
}
