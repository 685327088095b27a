encoder: e_branchformer
encoder_conf:
  attention_heads: 2
  attention_layer_type: selfattn
  cgmlp_linear_units: 24
  input_layer: null
  linear_units: 24
  macaron_ffn: true
  merge_conv_kernel: 31
  num_blocks: 2
  output_size: 16
  pos_enc_layer_type: conv
  use_ffn: true
frontend: wav2vec_cnn
frontend_conf:
  bias: true
  conv_mode: standard
  norm_mode: layer_norm
  normalize_audio: true
  shapes:
  - - 8
    - 10
    - 5
  - - 8
    - 3
    - 2
  - - 8
    - 3
    - 2
  - - 8
    - 3
    - 2
  - - 8
    - 3
    - 2
  - - 8
    - 2
    - 2
  - - 8
    - 2
    - 2
normalize: null
preencoder: linear
