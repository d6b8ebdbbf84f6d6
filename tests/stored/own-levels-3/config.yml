!!python/object:radnerf_ns.common.trainer.BudgetTrainerConfig
_target: !!python/name:radnerf_ns.common.trainer.BudgetTrainer ''
data: null
experiment_name: own-levels
gradient_accumulation_steps: {}
load_checkpoint: null
load_config: null
load_dir: null
load_scheduler: false
load_step: null
log_gradients: false
logging: !!python/object:nerfstudio.configs.base_config.LoggingConfig
  local_writer: !!python/object:nerfstudio.configs.base_config.LocalWriterConfig
    _target: !!python/name:nerfstudio.utils.writer.LocalWriter ''
    enable: false
    max_log_size: 10
    stats_to_track: !!python/tuple
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Iter (time)
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test PSNR
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Vis Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - ETA (time)
  max_buffer_size: 20
  profiler: none
  relative_log_dir: !!python/object/apply:pathlib.PosixPath
  - ./
  steps_per_log: 10
machine: !!python/object:radnerf_ns.common.trainer.AutoMachineConfig
  device_type: cpu
  dist_url: auto
  machine_rank: 0
  num_devices: 1
  num_machines: 1
  seed: 42
max_num_iterations: 40
max_seconds: null
method_name: rad-nerf
mixed_precision: false
optimizers: {}
output_dir: !!python/object/apply:pathlib.PosixPath
- /elsewhere/outputs
pipeline: !!python/object:radnerf_ns.pipeline.RadNerfPipelineConfig
  _target: !!python/name:radnerf_ns.pipeline.RadNerfPipeline ''
  datamanager: !!python/object:radnerf_ns.pipeline.RadNerfDataManagerConfig
    _target: !!python/name:radnerf_ns.common.datamanager.CaptureDataManager ''
    camera_optimizer: null
    camera_res_scale_factor: 1.0
    check_cameras: true
    collate_fn: !!python/name:nerfstudio.data.utils.nerfstudio_collate.nerfstudio_collate ''
    correction:
      convention:
        axes: +x+y+z
        form: given
      left_out: []
    data: &id001 !!python/object/apply:pathlib.PosixPath
    - /elsewhere/capture
    dataparser: !!python/object:radnerf_ns.common.dataparser.CaptureParserConfig
      _target: !!python/name:radnerf_ns.common.dataparser.CaptureParser ''
      data: *id001
      downscale_factor: null
    downscale: null
    eval_image_indices: !!python/tuple
    - 0
    eval_num_images_to_sample_from: -1
    eval_num_rays_per_batch: 1024
    eval_num_times_to_repeat_images: -1
    find_masks: true
    images_on_gpu: false
    masks_on_gpu: false
    patch_size: 1
    pixel_sampler: !!python/object:nerfstudio.data.pixel_samplers.PixelSamplerConfig
      _target: !!python/name:nerfstudio.data.pixel_samplers.PixelSampler ''
      fisheye_crop_radius: null
      ignore_mask: false
      is_equirectangular: false
      keep_full_image: false
      max_num_iterations: 100
      num_rays_per_batch: 1024
      rejection_sample_mask: true
    test_every: null
    test_views: !!python/tuple []
    train_num_images_to_sample_from: -1
    train_num_rays_per_batch: 128
    train_num_times_to_repeat_images: -1
    train_views: !!python/tuple []
  model: !!python/object:radnerf_ns.model.RadNerfModelConfig
    _target: !!python/name:radnerf_ns.model.RadNerfModel ''
    appearance: true
    backend: auto
    background: scene
    camera_optimizer: !!python/object:nerfstudio.cameras.camera_optimizers.CameraOptimizerConfig
      _target: !!python/name:nerfstudio.cameras.camera_optimizers.CameraOptimizer ''
      mode: 'off'
      optimizer: null
      rot_l2_penalty: 0.001
      scheduler: null
      trans_l2_penalty: 0.01
    collider_params: null
    enable_collider: false
    enlarge: 1
    eval_num_rays_per_chunk: null
    finest_resolution: 256
    form: sparse
    gate: !!python/object:radnerf_ns.gate.GateConfig
      direction_frequency: 1.0
      initial_gain: 10.0
      layers: 1
      origin_frequency: 0.15
      temperature: 1.0
      waves: 32
      width: 32
    hidden_width: 16
    learning: !!python/object:radnerf_ns.learner.LearningConfig
      appearance_lr: 0.02
      decay: linear
      decay_share: 0.4
      decoder_lr: 0.01
      final_lr_share: 0.03333333333333333
      gate_lr: 0.002
      losses: !!python/object:radnerf_ns.learner.LossWeights
        clearing: 0.003
        cv: 0.01
        depth_mutual: 0.05
        distortion: 0.003
        expert_load: 0.0001
        opacity_entropy: 0.0
      pose_lr: 0.0001
      table_lr: 0.05
    log2_rows: 10
    loss_coefficients: {}
    num_decoders: 3
    num_samples: 20
    own_levels: 2
    prompt: null
    routing: ray
    sampler_resolution: 16
project_name: nerfstudio-project
prompt: null
relative_model_dir: !!python/object/apply:pathlib.PosixPath
- nerfstudio_models/
run_dir: null
save_only_latest_checkpoint: true
start_paused: false
steps_per_eval_all_images: 0
steps_per_eval_batch: 500
steps_per_eval_image: 2000
steps_per_save: 5000
timestamp: run
use_grad_scaler: false
viewer: !!python/object:nerfstudio.configs.base_config.ViewerConfig
  camera_frustum_scale: 0.1
  default_composite_depth: true
  image_format: jpeg
  jpeg_quality: 75
  make_share_url: false
  max_num_display_images: 512
  num_rays_per_chunk: 32768
  quit_on_train_completion: false
  relative_log_filename: viewer_log_filename.txt
  websocket_host: 127.0.0.1
  websocket_port: null
  websocket_port_default: 7007
vis: tensorboard
