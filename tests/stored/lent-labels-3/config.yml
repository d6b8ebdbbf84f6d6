!!python/object:gnt_pretrain_ns.trainer.FinetuneTrainerConfig
_target: !!python/name:gnt_pretrain_ns.trainer.GntTrainer ''
backbone: none
data: null
experiment_name: lent-labels
gradient_accumulation_steps: {}
lend_labels: true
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
method_name: nerf-finetune
mixed_precision: false
optimizers: {}
output_dir: !!python/object/apply:pathlib.PosixPath
- /elsewhere/outputs
pipeline: !!python/object:gnt_pretrain_ns.pipeline.GntPipelineConfig
  _target: !!python/name:gnt_pretrain_ns.pipeline.GntPipeline ''
  datamanager: !!python/object:gnt_pretrain_ns.datamanager.CorpusDataManagerConfig
    _target: !!python/name:gnt_pretrain_ns.datamanager.CorpusDataManager ''
    augmentation: !!python/object:gnt_pretrain_ns.corpus.batches.AugmentationConfig
      flips: true
      jitter: true
      source_crop: 224
      target_crop: 160
    camera_optimizer: null
    camera_res_scale_factor: 1.0
    check_cameras: true
    collate_fn: !!python/name:nerfstudio.data.utils.nerfstudio_collate.nerfstudio_collate ''
    correction: null
    curriculum: !!python/object:gnt_pretrain_ns.corpus.curriculum.CurriculumConfig
      distance: false
      fewer_sources: false
      interval_steps: null
      irregular: false
      irregular_share: 0.8
      min_sources: 2
      pool_size: 20
      schedule: mixed
      start_step: null
    data: !!python/object/apply:pathlib.PosixPath
    - /elsewhere/capture
    dataparser: !!python/object:radnerf_ns.common.dataparser.CaptureParserConfig
      _target: !!python/name:radnerf_ns.common.dataparser.CaptureParser ''
      data: !!python/object/apply:pathlib.PosixPath []
      downscale_factor: null
    downscale: null
    eval_data: null
    eval_image_indices: !!python/tuple
    - 0
    eval_num_images_to_sample_from: -1
    eval_num_rays_per_batch: 1024
    eval_num_times_to_repeat_images: -1
    eval_scenes: null
    find_masks: true
    folder_weights: {}
    held_out_below: 0.125
    images_on_gpu: false
    masks_on_gpu: false
    max_train_scenes: null
    patch_size: 1
    pixel_sampler: !!python/object:nerfstudio.data.pixel_samplers.PixelSamplerConfig
      _target: !!python/name:nerfstudio.data.pixel_samplers.PixelSampler ''
      fisheye_crop_radius: null
      ignore_mask: false
      is_equirectangular: false
      keep_full_image: false
      max_num_iterations: 100
      num_rays_per_batch: 4096
      rejection_sample_mask: true
    scene: null
    task: semantic
    test_every: null
    test_scenes: !!python/tuple []
    test_views: !!python/tuple []
    train_num_images_to_sample_from: -1
    train_num_rays_per_batch: 64
    train_num_times_to_repeat_images: -1
    train_scenes: !!python/tuple []
    train_views: !!python/tuple []
    validation_views: 8
  default_steps: 2000
  model: !!python/object:gnt_pretrain_ns.model.GntModelConfig
    _target: !!python/name:gnt_pretrain_ns.model.GntModel ''
    backbone: none
    classes: !!python/tuple
    - floor
    - wall
    - ceiling
    - table
    - chair
    - cabinet
    - sofa
    - bed
    - picture
    - plant
    - lamp
    - ball
    - ornament
    - railing
    collider_params: null
    enable_collider: false
    eval_num_rays_per_chunk: null
    eval_num_samples: 8
    learning: !!python/object:gnt_pretrain_ns.learner.LearningConfig
      accumulation: 1
      depth_weight: 0.0
      encoder_lr: 0.001
      freeze_backbone: false
      head_lr: 0.003
      is_pretrained: false
      matching_weight: 0.01
      recipe: muon
      task_weight: 0.02
      transformer_lr: 0.001
    lends_labels: true
    loss_coefficients: {}
    network: !!python/object:gnt_pretrain_ns.network.config.NetworkConfig
      blending: true
      blocks: 1
      dropout: 0.0
      encoder: light
      encoder_pixels: 250000
      encoder_width: 4
      features: 16
      frequencies: 0
      heads: 1
      matching: false
      published: false
      statistics: true
      width: 16
    num_fine_samples: 4
    num_samples: 8
    num_sources: 3
    precision: float32
    prompt: null
    task: semantic
pretrained: none
project_name: nerfstudio-project
prompt: null
relative_model_dir: !!python/object/apply:pathlib.PosixPath
- nerfstudio_models/
run_dir: null
save_only_latest_checkpoint: true
start_paused: false
steps_per_eval_all_images: 2000
steps_per_eval_batch: 0
steps_per_eval_image: 0
steps_per_save: 1000
task: semantic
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
