//! Bringing Tarn's tables on a catalog server up to this version's format.
//!
//! | Format | New in it |
//! |---|---|
//! | 2 | DuckLake's tables have DuckDB's text, both bounds or neither, and one delete file for a data file |

use tokio_postgres::Client;

use super::failure::ServerFailure;
use crate::catalog::literal::{shown_type, to_ducklake};
use crate::parquet::lake_type::LakeType;

pub const FORMAT: i32 = 2;

/// Upgrades the catalog if it is older. Of several nodes that try at once, only one does the work.
pub async fn upgrade(client: &mut Client) -> Result<(), ServerFailure> {
    let transaction = client.transaction().await?;
    if transaction.execute("UPDATE tarn_lake SET format = $1 WHERE format < $1", &[&FORMAT]).await?
        == 0
    {
        return Ok(());
    }
    let defaults = "SELECT ctid::text, column_type, initial_default, table_id, column_id
        FROM ducklake_column WHERE initial_default IS NOT NULL FOR UPDATE";
    for row in transaction.query(defaults, &[]).await? {
        let lake = LakeType::parse(row.try_get(1)?)?;
        let text: String = row.try_get(2)?;
        let shown = shown_type(lake, Some(&text));
        let convert = "UPDATE ducklake_column SET column_type = $2, initial_default = $3 WHERE ctid = $1::text::tid";
        let place: &str = row.try_get(0)?;
        transaction
            .execute(convert, &[&place, &shown.to_string(), &to_ducklake(text, shown)])
            .await?;
        if shown == lake {
            continue;
        }
        let (table, column): (i64, i64) = (row.try_get(3)?, row.try_get(4)?);
        for stats in ["ducklake_table_column_stats", "ducklake_file_column_stats"] {
            let clear = format!(
                "UPDATE {stats} SET min_value = NULL, max_value = NULL WHERE table_id = $1 AND column_id = $2"
            );
            transaction.execute(&clear, &[&table, &column]).await?;
        }
    }
    let bounds = "UPDATE ducklake_table_column_stats SET min_value = NULL, max_value = NULL
        WHERE (min_value IS NULL) <> (max_value IS NULL)
           OR (table_id, column_id) IN (SELECT table_id, column_id FROM ducklake_column WHERE column_type = 'timestamp_ns')
           OR table_id IN (SELECT table_id FROM ducklake_table_stats WHERE record_count <> next_row_id)";
    transaction.execute(bounds, &[]).await?;
    Ok(transaction.commit().await?)
}
