!out = !spirv.ptr<!spirv.struct<(!spirv.rtarray<f32, stride=4> [0, NonReadable])>, StorageBuffer>
!settings = !spirv.ptr<!spirv.struct<Settings, (i32 [0], vector<4xf32> [16]), Block>, Uniform>
!tile = !spirv.ptr<!spirv.array<16xi32>, Workgroup>
spirv.module @by_hand Logical GLSL450 {
  spirv.SpecConstant @rounds spec_id(3) = 5 : i32
  spirv.SpecConstant @flag = true
  spirv.SpecConstantComposite @triple (@rounds, @rounds, @rounds) : vector<3xi32>
  spirv.GlobalVariable @out bind(0, 1) {aliased} : !out
  spirv.GlobalVariable @unused bind(0, 2) : !out
  spirv.GlobalVariable @settings bind(1, 0) : !settings
  spirv.GlobalVariable @tile : !tile
  spirv.GlobalVariable @seed initializer(@rounds) : !spirv.ptr<i32, Private>
  spirv.GlobalVariable @id built_in("GlobalInvocationId") : !spirv.ptr<vector<3xi32>, Input>
  spirv.func @length() -> f32 "Inline|Pure" {
    %one = spirv.Constant 1 : i32
    %block = spirv.mlir.addressof @settings : !settings
    %p = spirv.AccessChain %block[%one] : !settings, i32 -> !spirv.ptr<vector<4xf32>, Uniform>
    %v = spirv.Load "Uniform" %p : vector<4xf32>
    %w = spirv.VectorShuffle [3 : i32, 4 : i32] %v, %v : vector<4xf32>, vector<4xf32> -> vector<2xf32>
    %dot = spirv.Dot %w, %w : vector<2xf32> -> f32
    %e = spirv.VectorExtractDynamic %v[%one] : vector<4xf32>, i32
    %sum = spirv.FAdd %dot, %e {no_contraction} : f32
    %held = spirv.GL.FClamp %sum, %e, %dot : f32
    %mixed = spirv.GL.FMix %held : f32, %e : f32, %e : f32 -> f32
    %root = spirv.GL.Sqrt %mixed : f32
    spirv.ReturnValue %root : f32
  }
  spirv.func @main() "None" {
    %zero = spirv.Constant 0 : i32
    %one = spirv.Constant 1 : i32
    %table = spirv.Constant dense<[1, 2]> : tensor<2xi32> : !spirv.array<2 x i32>
    %listed = spirv.Constant [1 : i32, 2 : i32] : !spirv.array<2 x i32>
    %own = spirv.Variable init(%one) : !spirv.ptr<i32, Function>
    %ids = spirv.mlir.addressof @id : !spirv.ptr<vector<3xi32>, Input>
    %xyz = spirv.Load "Input" %ids : vector<3xi32>
    %x = spirv.CompositeExtract %xyz[0 : i32] : vector<3xi32>
    %changed = spirv.CompositeInsert %x, %table[1 : i32] : i32 into !spirv.array<2 x i32>
    %carry = spirv.IAddCarry %x, %one : !spirv.struct<(i32, i32)>
    %field = spirv.BitFieldUExtract %x, %one, %one : i32, i32, i32
    %rounds = spirv.mlir.referenceof @rounds : i32
    %total = spirv.mlir.loop control(Unroll) -> i32 {
      spirv.Branch ^header(%zero : i32)
    ^header(%i: i32):
      %more = spirv.SLessThan %i, %rounds : i32
      spirv.BranchConditional %more [3, 1], ^body, ^merge
    ^body:
      %step = spirv.mlir.selection control(Flatten) -> i32 {
        %odd = spirv.IEqual %field, %one : i32
        spirv.BranchConditional %odd, ^then, ^join(%one : i32)
      ^then:
        %seen = spirv.Load "Function" %own ["Volatile|Aligned", 4] : i32
        spirv.Branch ^join(%seen : i32)
      ^join(%chosen: i32):
        spirv.mlir.merge %chosen : i32
      }
      spirv.Branch ^continue
    ^continue:
      %next = spirv.IAdd %i, %step : i32
      spirv.Branch ^header(%next : i32)
    ^merge:
      spirv.mlir.merge %i : i32
    }
    spirv.mlir.selection {
      spirv.Switch %total : i32, [default: ^done, 1: ^count, 7: ^done]
    ^count:
      %tile = spirv.mlir.addressof @tile : !tile
      %cell = spirv.AccessChain %tile[%x] : !tile, i32 -> !spirv.ptr<i32, Workgroup>
      %old = spirv.AtomicIAdd <Workgroup> <None> %cell, %one : !spirv.ptr<i32, Workgroup>
      %found = spirv.AtomicCompareExchange <Workgroup> <AcquireRelease|WorkgroupMemory> <None> %cell, %one, %old : !spirv.ptr<i32, Workgroup>
      spirv.Branch ^done
    ^done:
      spirv.mlir.merge
    }
    spirv.ControlBarrier <Workgroup>, <Workgroup>, <AcquireRelease|WorkgroupMemory>
    %value = spirv.FunctionCall @length() : () -> f32
    %all = spirv.GroupNonUniformFAdd <Subgroup> <Reduce> %value : f32 -> f32
    %first = spirv.GroupNonUniformElect <Subgroup> : i1
    %result = spirv.Select %first, %all, %value : i1, f32
    %out = spirv.mlir.addressof @out : !out
    %place = spirv.AccessChain %out[%zero, %x] : !out, i32, i32 -> !spirv.ptr<f32, StorageBuffer>
    spirv.Store "StorageBuffer" %place, %result : f32
    spirv.Return
  }
  spirv.EntryPoint "GLCompute" @main, @id
  spirv.ExecutionMode @main "LocalSize", 8, 2, 1
}
