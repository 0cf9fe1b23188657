"""Train the table model. Numba is imported after the table is read, so that input errors appear quickly."""

from netlet.models.table.config import TableConfig
from netlet.workflows.dataset_loading import MemoryBudget, load_dataset
from netlet.workflows.options import DATASET_OPTIONS, SESSION_OPTIONS, TrainOptions
from netlet.workflows.progress import track_stage
from netlet.workflows.report import ReportWriter
from netlet.workflows.results import ColumnSummary, ModelTrainer, TrainingResult
from netlet.workflows.training_session import TrainingSession


def create_table_config(options: TrainOptions) -> TableConfig:
    return TableConfig(
        **options.settings,
        time_limit=options.time_limit,
        class_weight=options.class_weight,
        use=options.use,
        keep_outliers=options.keep_outliers,
        seed=options.seed,
        n_jobs=options.jobs,
    )


def train_table(model_type: str, data_path: str, session: TrainingSession) -> TrainingResult:
    options, report_writer = session.options, ReportWriter(data_path)
    target_name, config = options.require_target(model_type), create_table_config(options)
    with session:
        dataset, task = load_dataset(data_path, target_name, options, MemoryBudget(session.memory_limit))

        from netlet.distributed.context import DataSource
        from netlet.estimators.loaded_table import LoadedTableModel
        from netlet.models.table.training import encode_table, fit_table_model

        data_source = DataSource(session.execution_context)
        with report_writer.collect_notes():
            with track_stage("writing shards" if dataset.profile else "encoding"):
                encoded = encode_table(dataset, config, data_source)
            with track_stage("training"):
                table_model, stop_reason, evaluation = fit_table_model(
                    encoded, config, data_source, session.start_time
                )
        model = LoadedTableModel.from_model(
            table_model,
            n_networks=config.n_networks,
            class_weight=options.class_weight,
            use=options.use,
            keep_outliers=options.keep_outliers,
            random_state=options.seed,
        )
        model_path = session.save_model(model, stop_reason)
    if options.report and evaluation:
        split = task.describe_split()
        report_writer.write(
            options.report,
            evaluation,
            dataset.frame,
            is_out_of_fold=True,
            split_description=split,
            profile=dataset.profile,
        )
    columns = ColumnSummary.from_encoder(model.encoder, dataset.missing_counts)
    return TrainingResult(model_type, model, model_path, stop_reason, task, columns)


TRAINER = ModelTrainer(train_table, DATASET_OPTIONS | SESSION_OPTIONS | {"report"})
