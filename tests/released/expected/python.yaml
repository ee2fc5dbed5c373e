names:
  sparsify: [GateError, InputError, SparsifyError, UnavailableError, __version__, bench, build, build_plugins, check,
    doctor, evaluate, export, prune, report, rewrite, run, tune]
  sparsify.asp: [ASP, ASPCallback]
  sparsify.ops: [SparseLinear, argmax, argmin, batch_graphs, sparse_relu, spmm, swap_linears]
parameters:
  sparsify:GateError:
    positional: [cause, fix='']
    keyword: []
  sparsify:InputError:
    positional: [cause, fix='']
    keyword: []
  sparsify:SparsifyError:
    positional: [cause, fix='']
    keyword: []
  sparsify:UnavailableError:
    positional: [cause, fix='']
    keyword: []
  sparsify:bench:
    positional: [kernel]
    keyword: [device='auto', threads=None, model=None, sizes=None, precision=None, plot=None, force=False]
  sparsify:build:
    positional: [onnx, output]
    keyword: [backend='auto', tensorrt=None, batch=None, seq=None, min_shapes=None, opt_shapes=None, max_shapes=None,
      arch=(), timing_cache=None, sparse=True, measure=True, tolerance=None, timeout=None, triton=None, extra_args=(),
      dry_run=False, force=False]
  sparsify:build_plugins:
    positional: [output=None]
    keyword: [include=None, arch=(), force=False]
  sparsify:check:
    positional: [model]
    keyword: [include=(), exclude=(), only_sparse_in=None, revision=None, config=None]
  sparsify:doctor:
    positional: []
    keyword: []
  sparsify:evaluate:
    positional: [model, data]
    keyword: [baseline=None, text_column=None, pair_column=None, label_column=None, tokenizer=None, config=None,
      samples=None, max_length=None, max_drop=None, device='auto', trust_remote_code=False]
  sparsify:export:
    positional: [model, output]
    keyword: [precision='fp16', layout='auto', tensorrt=None, pack_qkv=None, split_mlp=False, plugins=False, sparse_relu=False,
      relu_capacity=None, argmax=False, data=None, text_column=None, pair_column=None, tokenizer=None, config=None,
      samples=None, max_length=None, tolerance=None, revision=None, trust_remote_code=False, force=False]
  sparsify:prune:
    positional: [model, output]
    keyword: [method=None, data=None, text_column=None, pair_column=None, tokenizer=None, config=None, samples=None,
      max_length=None, include=(), exclude=(), only_sparse_in=None, permute=False, sensitivity=False, keep_dense=0,
      recover=False, recover_steps=None, recover_minutes=None, seed=0, device='auto', revision=None, trust_remote_code=False,
      force=False]
  sparsify:report:
    positional: ['*paths']
    keyword: [onnx=None, baseline=(), profile=0, require_sparse=None, html=None, markdown=None, csv=None, force=False]
  sparsify:rewrite:
    positional: [onnx, output]
    keyword: [precision='fp16', layout='auto', tensorrt=None, pack_qkv=None, split_mlp=False, plugins=False, sparse_relu=False,
      relu_capacity=None, data=None, text_column=None, pair_column=None, tokenizer=None, samples=None, max_length=None,
      tolerance=None, force=False]
  sparsify:run:
    positional: [recipe, output=None]
    keyword: [model=None, data=None, eval_data=None, trust_remote_code=False, force=False, on_stage=None]
  sparsify:tune:
    positional: [onnx, output]
    keyword: [backend='auto', batch=None, seq=None, min_shapes=None, opt_shapes=None, max_shapes=None, rounds=3,
      tolerance=None, timeout=None, extra_args=(), force=False]
  sparsify.asp:ASP.init_model_for_pruning:
    positional: [model, mask_calculator='m4n2_1d', verbosity=3, 'whitelist=(<class ''torch.nn.modules.linear.Linear''>,
        <class ''torch.nn.modules.conv.Conv1d''>, <class ''torch.nn.modules.conv.Conv2d''>, <class ''torch.nn.modules.conv.Conv3d''>,
        <class ''torch.nn.modules.activation.MultiheadAttention''>)', allowed_layer_names=None, disallowed_layer_names=(),
      allow_recompute_mask=False, custom_layer_dict=None, allow_permutation=True]
    keyword: [save_masks=True]
  sparsify.asp:ASP.already_init_asp_model:
    positional: [model=None]
    keyword: []
  sparsify.asp:ASP.init_optimizer_for_pruning:
    positional: [optimizer]
    keyword: []
  sparsify.asp:ASP.compute_sparse_masks:
    positional: [model=None]
    keyword: []
  sparsify.asp:ASP.restore_pruned_weights:
    positional: [model=None]
    keyword: []
  sparsify.asp:ASP.is_sparsity_enabled:
    positional: [model=None]
    keyword: []
  sparsify.asp:ASP.prune_trained_model:
    positional: [model, optimizer]
    keyword: []
  sparsify.asp:ASP.set_permutation_saving_params:
    positional: [allow_permutation=True, save_permutation_graph=False, permutation_output_dir='.']
    keyword: []
  sparsify.asp:ASPCallback:
    positional: []
    keyword: ['**options']
  sparsify.asp:ASPCallback.on_train_begin:
    positional: [args, state, control]
    keyword: [model, optimizer, '**_']
  sparsify.ops:SparseLinear:
    positional: [weight, bias=None, activation=None]
    keyword: [scales=None, gelu_scale=1, tokens=0, most_tokens=32768]
  sparsify.ops:SparseLinear.forward:
    positional: [x]
    keyword: []
  sparsify.ops:SparseLinear.extra_repr:
    positional: []
    keyword: []
  sparsify.ops:argmax:
    positional: [x, dim=-1, keepdim=False]
    keyword: [select_last_index=False]
  sparsify.ops:argmin:
    positional: [x, dim=-1, keepdim=False]
    keyword: [select_last_index=False]
  sparsify.ops:batch_graphs:
    positional: [graphs, normalize='symmetric', self_loops=True]
    keyword: []
  sparsify.ops:sparse_relu:
    positional: [x, layout='csr']
    keyword: []
  sparsify.ops:spmm:
    positional: [a, dense]
    keyword: []
  sparsify.ops:swap_linears:
    positional: [model]
    keyword: [tokens=0, most_tokens=32768, exclude=()]
fields:
  bench:
  - [kernel, device, threads, rows]
  - [kernel, device, precision, accumulator, versions, rows, break_even, notes, plot]
  build:
  - [output, plan, backend, version, sparse_weights, profile, command, notes, timing, parity, triton]
  build_plugins:
  - [library, headers, tensorrt, architectures, notes]
  check:
  - [ok, layers, skipped]
  doctor:
  - [versions, gpus, backends, abilities, kernels]
  evaluate:
  - [ok, head, examples, metric, scores, baseline_scores, drop, max_drop, drift]
  export:
  - [output, external_data, precision, layout, tensorrt, changes, declined, layers, parity, notes, inputs, outputs]
  prune:
  - [output, method, model_type, head, layers, skipped, drift, data, sensitivity, permutation, singular, recovery,
    notes]
  report:
  - [ok, headline, summary, counts, diagnosis, layers, build, timing, profile, comparison, attention, engine_layers,
    notes]
  rewrite:
  - [output, external_data, precision, layout, tensorrt, changes, declined, layers, parity, notes]
  run:
  - [ok, output, plan, reused, stages, evaluation, report]
  tune:
  - [output, plan, onnx, winner, sparsity_pays, dense_model, headline, backend, variants, notes]
